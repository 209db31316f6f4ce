"""Forecast a panel of time series by predicting its heatmap video with SRVP.

__init__.pyi lists the names of docs/api.md. Each is imported when first used, so that importing the package is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

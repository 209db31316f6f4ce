"""Forecasts from a trained SRVP: sample frames, read their tiles, and decode them."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from data_pipeline.panel import Origins, Panel
from srvp_jax.console import progress_bar
from srvp_jax.forecasting.forecast import QUANTILE_LEVELS, Forecast, Samples
from srvp_jax.methods.video.sampler import Sampler


@dataclass(frozen=True, eq=False)
class SampledForecaster:
    sampler: Sampler
    count: int
    """The futures drawn at each origin."""
    shows_progress: bool = False

    def samples(self, panel: Panel, origins: Origins) -> Iterator[Samples]:
        """For each origin, the model's own samples of the task's values."""
        renderer = self.sampler.renderer
        rows = np.unique(origins[:, None] - np.arange(panel.task.context))
        video = renderer.render(panel, rows)
        futures = self.sampler.futures(video, panel.dates[rows], rows.searchsorted(origins), self.count)
        with progress_bar() if self.shows_progress else nullcontext() as progress:
            tiles = progress.track(futures, len(origins), description="forecasting") if progress else futures
            yield from renderer.transform.decode(map(renderer.heatmap.read, tiles), panel, origins)

    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        """SRVP's samples are too narrow. So calibration is given only their median, and a width to scale errors by."""
        renderer = self.sampler.renderer
        if not renderer.config.forecast.calibrate:
            return Forecast.from_samples(self.samples(panel, origins))
        centres, spreads, trust = [], [], renderer.config.forecast.width_trust
        for samples in self.samples(panel, origins):
            centres.append(np.median(samples, axis=0))
            spreads.append(np.abs(samples - centres[-1]).mean(axis=0))
        widths = renderer.transform.widths(panel, origins) ** (1 - trust) * np.stack(spreads) ** trust
        return Forecast.from_quantiles(np.stack(centres)[..., None] + widths[..., None] * ndtri(QUANTILE_LEVELS))

"""What every HTML page shares: the template engine, and figures as inline images, so that a page is one file."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from jaxtyping import Float
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from data_pipeline.cache import replacing

BLUE, ORANGE, GREY = "#1f5fa8", "#d9730d", "#8a8f98"
INK = "#1d2330"
HALF, WHOLE = 4.8, 9.6
"""Widths of figures in inches. A page holds two halves side by side, and a phone one."""

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a series may be named $A$
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1,
    "legend.frameon": False,
    "date.converter": "concise",
    "figure.constrained_layout.use": True,
}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("srvp_jax.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@contextmanager
def figure_style() -> Iterator[None]:
    """Draw and save figures inside this. It leaves the caller's own matplotlib settings as they were."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # Names in other scripts show as boxes in a picture, but the page's text has them right.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


class Picture(Figure):
    """A figure that Jupyter shows without pyplot, and that keeps our style wherever it is saved."""

    def headline(self, text: str) -> None:
        lines = textwrap.fill(text, int(11.5 * self.get_figwidth()), break_on_hyphens=False)
        self.suptitle(lines, x=0.01, ha="left", fontsize=10, fontweight="bold", color=INK)

    def savefig(self, *args: Any, **options: Any) -> None:
        with figure_style():
            super().savefig(*args, **options)

    def _repr_png_(self) -> bytes:
        return as_png(self, 110)


def draw_bands(axes: Axes, dates: Any, deciles: Float[np.ndarray, "dates deciles"], **look: Any) -> Artist:
    """A fan: the 80, 60, 40 and 20% bands, one over the other. Returns the widest, for a legend."""
    width = 4 * (len(deciles) == 1)  # A band of one date has no area, only its edge.
    bands = [
        axes.fill_between(dates, deciles[:, i], deciles[:, -1 - i], alpha=0.14, lw=width, **look) for i in range(4)
    ]
    return bands[0]


def as_png(figure: Figure, dpi: int) -> bytes:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=dpi)
    return png.getvalue()


def inline_png(png: bytes) -> str:
    """The `src` of an `<img>`."""
    return "data:image/png;base64," + base64.b64encode(png).decode()


def inline_image(figure: Figure, dpi: int = 110) -> str:
    return inline_png(as_png(figure, dpi))


def write_page(template: str, path: Path, **context: Any) -> None:
    """Fill a file of `templates/`. One that extends base.html needs a `title`."""
    page = _templates.get_template(template).render(**context)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")

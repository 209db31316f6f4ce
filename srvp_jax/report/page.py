"""What all figures and pages share: one style, and images inside the page, so that it is one file."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from data_pipeline.cache import replacing

BLUE, ORANGE, GREY, INK = "#1f5fa8", "#d9730d", "#8a8f98", "#1d2330"
HALF, WHOLE = 4.8, 9.6
"""Widths of figures in inches. A page holds two halves side by side, and a phone one."""


@contextmanager
def figure_style() -> Iterator[None]:
    """Draw figures inside this. It leaves the caller's own matplotlib settings as they were."""
    with matplotlib.style.context(Path(__file__).with_name("style.mplstyle")), warnings.catch_warnings():
        # Names in other scripts show as boxes in a picture, but the page's text has them right.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def short(name: str, most: int = 24) -> str:
    """A name that fits a figure. Names of runs tend to differ at their ends."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


class Picture(Figure):
    """A figure that Jupyter shows without pyplot, and that keeps our style wherever it is saved."""

    def finish(self, title: str, legend: Sequence[Any] = (), note: str | None = None) -> Self:
        """Put the title above, and a legend of these artists below. The figure grows to make room for that."""
        self.title, lines = title, textwrap.fill(title, int(11.5 * self.get_figwidth()), break_on_hyphens=False)
        self.suptitle(lines, x=0.01, ha="left", fontsize=10, fontweight="bold", color=INK)
        if labels := [short(artist.get_label()) for artist in legend]:
            columns = max(1, int(self.get_figwidth() / (0.5 + 0.06 * max(map(len, labels)))))
            self.set_figheight(self.get_figheight() + 0.19 * -(-len(labels) // columns))
            self.legend(legend, labels, loc="outside lower center", ncols=columns, title=note)
        return self

    @figure_style()
    def savefig(self, *args: Any, **options: Any) -> None:
        super().savefig(*args, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()

    png = property(_repr_png_)


def write_page(template: str, path: Path, **context: Any) -> None:
    """Fill a file of `templates/`. One that extends base.html needs a `title`."""
    loader, strict = jinja2.PackageLoader(__package__), jinja2.StrictUndefined
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=strict, trim_blocks=True)
    templates.filters["inline"] = lambda image: "data:image/png;base64," + base64.b64encode(image.png).decode()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_text(templates.get_template(template).render(**context), encoding="utf-8")

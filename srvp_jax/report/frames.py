"""What a run sees: a frame with its series named, and the true video beside the predicted one."""

import datetime
import io
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from jaxtyping import Float, UInt8
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.image import AxesImage
from PIL import Image

from data_pipeline.errors import require
from data_pipeline.wording import counted, listed, moment
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.methods.video.run import Run
from srvp_jax.report.fans import origin_at
from srvp_jax.report.lineup import Groups, Lineup
from srvp_jax.report.page import HALF, INK, Picture, figure_style, short

GREYS = matplotlib.colormaps["RdBu"].with_extremes(bad="#d5d9df")
NAMED_IN_VIDEO = 16
FRAME_MILLISECONDS = 600
NAME_INCHES = 0.44
"""The least width of a tile that shows its name."""


class Mosaic:
    """A frame's patches side by side, as one image."""

    def __init__(self, renderer: Renderer) -> None:
        self.layout, self.heatmap = renderer.layout, renderer.heatmap
        self.across = math.ceil(math.sqrt(self.layout.patches))
        self.down = math.ceil(self.layout.patches / self.across)
        self.pixels = renderer.config.layout.kind == "deepinsight"
        # Pixels are drawn enlarged, so that a gap can be thinner than one.
        self.zoom = -(-24 // max(self.heatmap.height, self.heatmap.width))
        self.pitch = self.zoom * np.array([self.heatmap.height, self.heatmap.width]) + 1

    @property
    def aspect(self) -> float:
        return self.down * self.pitch[0] / (self.across * self.pitch[1])

    def _corner(self, patch: int) -> np.ndarray:
        return np.array(divmod(patch, self.across)) * self.pitch

    def image(self, frame: UInt8[np.ndarray, "patches height width"]) -> Float[np.ndarray, "rows columns"]:
        """NaN between patches and where no series is shown."""
        patches = np.where(self.heatmap.mask[..., 0], frame, np.nan).repeat(self.zoom, 1).repeat(self.zoom, 2)
        spare = self.down * self.across - len(patches)
        patches = np.pad(patches, [(0, spare), (0, 1), (0, 1)], constant_values=np.nan)
        return np.block([list(row) for row in np.split(patches, self.down)])[:-1, :-1]

    def draw(self, axes: Axes, frame: UInt8[np.ndarray, "patches height width"], colour: str) -> AxesImage:
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color=colour, linewidth=2)
        return axes.imshow(self.image(frame), cmap=GREYS, vmin=0, vmax=255, interpolation="nearest")

    def name(self, axes: Axes, inches: float) -> list[Any]:
        """Write the series' names on an image of that width: on their tiles, or just inwards of their pixels."""
        cells = defaultdict(list)
        for name, cell in zip(self.layout.series, self.layout.cells, strict=True):
            cells[cell].append(name)
        tile = (self.pitch - 1) / self.layout.shape
        room = max(inches / (self.across * self.layout.shape[1]), NAME_INCHES * (2 if self.pixels else 1))
        size, texts = (8 if room > 0.55 else 6.5), []
        for (patch, *place), names in cells.items():
            y, x = self._corner(patch) + (np.array(place) + 0.5) * tile - 0.5
            text = short(names[0], max(int(room * 100 / size), 6)) + f" +{len(names) - 1}" * (len(names) > 1)
            look: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": size, "color": INK}
            if self.pixels:
                side = 1 if x < self.pitch[1] / 2 else -1
                look |= {"xytext": (x + side * 0.7 * tile[1], y), "ha": "left" if side > 0 else "right"}
            box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
            texts.append(axes.annotate(text, (x, y), bbox=box, in_layout=False, **look))
        return texts


def _chosen(lineup: Lineup, method: str | None) -> tuple[str, Run]:
    runs = lineup.evaluation.runs
    require(runs, "Frames need a run, and this evaluation has none.")
    method = next(iter(lineup.runs or runs)) if method is None else method
    require(lineup.first(method) in runs, f"{method} is not a run, so it has no frames. The runs: {listed(runs)}.")
    return method, runs[lineup.first(method)]


def _arrangement(renderer: Renderer) -> str:
    layout, height, width = renderer.layout, renderer.heatmap.height, renderer.heatmap.width
    series = f"{len(layout.series):,} series"
    if renderer.config.model.network == "mlp":
        return f"sees {series} as a vector, with no neighbours"
    if renderer.config.layout.kind == "deepinsight":
        return f"sees {series} as {counted(len(set(layout.cells)), 'pixel')} of a {height}×{width} frame"
    frames = f"{counted(layout.patches, 'frame')} of {height}×{width} pixels"
    models = "" if layout.patches == 1 else ", with one model" if renderer.config.model.shared else ", a model for each"
    return f"sees {series} in {frames}{models}"


@figure_style()
def plot_frame(
    evaluation: Evaluation,
    method: str | None = None,
    origin: str | datetime.date | None = None,
    groups: Groups | None = None,
) -> Picture:
    """A run's frame at an origin, by default the last, with its series named. Of two channels, the first is drawn."""
    lineup = Lineup(evaluation, groups)
    method, run = _chosen(lineup, method)
    row, renderer = evaluation.origins[origin_at(evaluation, origin)], run.renderer
    frame = run.frames(evaluation.panel, np.array([row]))[0, ..., 0]
    mosaic = Mosaic(renderer)
    tiles = (
        1.5 * math.sqrt(len(set(renderer.layout.cells))) if mosaic.pixels else mosaic.across * renderer.layout.shape[1]
    )
    inches = max(2.9, NAME_INCHES * min(tiles, 33))
    figure = Picture((max(inches + 0.9, HALF), inches * min(mosaic.aspect, 1.5) + 0.9), layout="compressed")
    axes = figure.subplots()
    image = mosaic.draw(axes, frame, lineup.colour(method))
    mosaic.name(axes, inches)
    label = f"{renderer.transform.channels[0]}, as a grey level"
    figure.colorbar(image, label=label, ticks=[0, 128, 255], fraction=0.15 / inches).outline.set_visible(False)  # type: ignore[operator]
    axes.set_xlabel(f"the frame of {moment(evaluation.panel.dates[row])}")
    figure.finish(f"{short(method)} {_arrangement(renderer)}")
    return figure


@dataclass(frozen=True, repr=False)
class Animation:
    """An animated PNG, which browsers and Jupyter play."""

    title: str
    png: bytes

    def __repr__(self) -> str:
        return f"Animation({self.title!r})"

    def _repr_png_(self) -> bytes:
        return self.png

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.png)


@figure_style()
def play_video(
    evaluation: Evaluation,
    method: str | None = None,
    origin: str | datetime.date | None = None,
    groups: Groups | None = None,
) -> Animation:
    """The frames that came beside the median of a run's futures, from an origin."""
    lineup, panel = Lineup(evaluation, groups), evaluation.panel
    method, run = _chosen(lineup, method)
    row = int(evaluation.origins[origin_at(evaluation, origin)])
    require(
        panel.dates[row] >= run.history.dates[-1],
        f"{method} was fitted or selected on dates after {moment(panel.dates[row])}, so its video is no forecast.",
    )
    films, context = evaluation.video(lineup.first(method), row), run.config.task.context
    mosaic, channels = Mosaic(run.renderer), run.renderer.transform.channels

    figure = Picture((HALF, 1.15 + 2.2 * min(mosaic.aspect, 1.5) * len(channels)), dpi=130)
    images, names = [], []
    for channel, pair in enumerate(figure.subplots(len(channels), 2, squeeze=False)):
        for axes, film, side, colour in zip(
            pair, films, ("true", "predicted"), (INK, lineup.colour(method)), strict=True
        ):
            images.append((mosaic.draw(axes, film[0, ..., channel], colour), film[..., channel]))
            axes.set_xlabel(f"{side} {channels[channel]}")
            names += mosaic.name(axes, 2.2) if len(panel.series) <= NAMED_IN_VIDEO else []
    clock = figure.supxlabel(" ", fontsize=9)
    true, predicted = (film[context:, ..., 0][:, run.renderer.heatmap.mask[..., 0]].astype(float) for film in films)
    title = (
        f"{short(method)}: the predicted frames keep {predicted.std() / max(true.std(), 1):.0%} "
        f"of the true contrast, and miss by {np.abs(true - predicted).mean():.0f} grey levels"
    )
    figure.finish(title)

    # Layout and text take most of a drawing's time, so they are done once, and each frame draws only what moves.
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    blank, stills = canvas.copy_from_bbox(figure.bbox), []
    for i, step in enumerate(range(1 - context, len(films[0]) - context + 1)):
        canvas.restore_region(blank)
        clock.set_text(f"{moment(panel.dates[row + step])}: {f'forecast, step {step}' if step > 0 else 'given'}")
        for image, film in images:
            image.set_data(mosaic.image(film[i]))
        borders = [spine for axes in figure.axes for spine in axes.spines.values()]
        for artist in [*(image for image, _ in images), *borders, *names, clock]:
            figure.draw_artist(artist)
        stills.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    png = io.BytesIO()
    stills[0].save(png, "PNG", save_all=True, append_images=stills[1:], duration=FRAME_MILLISECONDS, loop=0)
    return Animation(title, png.getvalue())

"""Forecasts from a trained video model: sample frames, read their tiles, decode them, calibrate."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from data_pipeline.errors import require
from data_pipeline.panel import Origins, Panel
from data_pipeline.wording import moment
from srvp_jax.console import progress_bar
from srvp_jax.forecasting.forecast import Forecast
from srvp_jax.methods.calibration import Claim, Errors, Samples
from srvp_jax.methods.video.renderer import Renderer
from srvp_jax.methods.video.sampler import Sampler


class Contexts:
    """The frames that a model sees at some origins, and the way from its sampled tiles to the task's values."""

    def __init__(self, renderer: Renderer, panel: Panel, origins: Origins) -> None:
        needed = renderer.encoding.first_row(panel.task) + panel.task.context
        require(origins.min(initial=needed) + 1 >= needed, f"Too few rows: a forecast needs {needed} up to its origin.")
        self.origins, self.decode = origins, renderer.encoding.decoder(panel)
        rows = np.unique(origins[:, None] - np.arange(panel.task.context))
        self.video = renderer.heatmap.paint(renderer.encoding.encode(panel)[rows])
        self.dates, self.places = panel.dates[rows], rows.searchsorted(origins)

    def samples(self, sampler: Sampler, count: int) -> Iterator[Samples]:
        futures = sampler.futures(self.video, self.dates, self.places, count)
        for origin, tiles in zip(self.origins, futures, strict=True):
            yield self.decode(origin, sampler.renderer.heatmap.read(tiles))


def raw_samples(sampler: Sampler, panel: Panel, origins: Origins, samples: int) -> Iterator[Samples]:
    """For each origin, the model's own samples of the task's values."""
    yield from Contexts(sampler.renderer, panel, origins).samples(sampler, samples)


@dataclass(frozen=True, eq=False)
class VideoForecaster:
    sampler: Sampler
    history: Panel
    """The rows that the model was fitted and selected on."""
    stored_errors: Errors | None = None

    @cached_property
    def errors(self) -> Errors:
        """What is known of the errors at the end of the history."""
        if self.stored_errors:
            return self.stored_errors
        config, rows = self.sampler.renderer.config, len(self.history)
        first = max(rows - config.task.horizon - config.forecast.calibration_start, 0)
        known = self._follow(Errors.none(config.task.horizon), self.history, range(first, rows), first)
        return deque(known, maxlen=1).pop()

    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        return Forecast.from_samples(self.samples(panel, origins))

    def samples(self, panel: Panel, origins: Origins) -> Iterator[Samples]:
        """For each origin, calibrated samples of each step and series."""
        config, last = self.sampler.renderer.config.forecast, self.history.dates[-1]
        require(
            panel.dates[origins[0]] >= last,
            f"The model saw data up to {moment(last)}, so it cannot forecast from {moment(panel.dates[origins[0]])}.",
        )
        raw = raw_samples(self.sampler, panel, origins, config.samples or type(config).samples)
        if config.calibrate:
            raw = self._calibrated(raw, panel, origins)
        with progress_bar() as progress:
            for samples in progress.track(raw, len(origins), description="forecasting"):
                yield np.maximum(samples, -100) if panel.task.prices else samples  # No price falls below zero.

    def _calibrated(self, raw: Iterator[Samples], panel: Panel, origins: Origins) -> Iterator[Samples]:
        renderer = self.sampler.renderer
        config, widths = renderer.config.forecast, renderer.encoding.widths(panel)
        start = int(panel.dates.searchsorted(self.history.dates[-1], side="right"))
        later = self._follow(self.errors, panel, range(start, origins[-1] + 1), start - panel.task.horizon)
        row, errors = start - 1, self.errors
        for origin, samples in zip(origins, raw, strict=True):
            while row < origin:
                row, errors = row + 1, next(later)
            yield errors.reshape(samples, Claim.of(samples, widths[origin], config.width_trust), config)

    def _follow(self, errors: Errors, panel: Panel, rows: range, first_origin: int) -> Iterator[Errors]:
        """The errors known at each of `rows`. That of step h becomes known h rows after its origin."""
        renderer, task = self.sampler.renderer, panel.task
        config, widths = renderer.config.forecast, renderer.encoding.widths(panel)
        # Widths need a few rows to settle.
        first = max(first_origin, renderer.encoding.first_row(task) + task.context + task.horizon)
        raw = raw_samples(self.sampler, panel, np.arange(first, rows.stop - 1), config.validation_samples)
        claims: deque[Claim] = deque(maxlen=task.horizon)
        for row in range(min(rows.start, first), rows.stop):
            if row > first:
                claims.appendleft(Claim.of(next(raw), widths[row - 1], config.width_trust))
            if row >= rows.start:
                due = np.full(widths.shape[1:], np.nan)
                for step, (centre, width) in enumerate(claims):
                    np.divide(panel.outcomes[row] - centre[step], width[step], due[step], where=width[step] > 0)
                errors = errors.after(due, config)
                yield errors

"""For a series with seasons: recent rows, seasonal profiles, neighbours and covariates, in its recent scale.

Levels and scales are running means. So a clip in training is treated just as a forecast is, and so is a new series.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from data_pipeline.covariates import Categories, as_numbers, categories_of
from data_pipeline.neighbours import nearest, nearest_in_groups, neighbourhood_means
from data_pipeline.panel import Panel
from data_pipeline.placement import correlations
from data_pipeline.seasons import QUICK, SLOW, Calendar, previous_rows, profile
from data_pipeline.synthetic import made_up_series
from data_pipeline.targets import Rows
from data_pipeline.transforms.base import Numbers
from data_pipeline.transforms.direct import DirectTransform, Inputs, PerClip, Pixels, Quantiles

CONTEXT_FRAME_ROWS = 8
"""The rows in each of the `task.context` frames."""
RECENT = 12
"""The rows for which the departures from the profiles are shown, the neighbours, and each past covariate."""
FARTHEST = 30
"""In scales from the centre."""
BELOW_ZERO = 0.75
"""In scales. A zero is trained as this far below, so that a forecast which is nearly right is cut to exactly zero."""
HALF_TRUST = 1000
"""The rows of history at which a series' own weights count half."""
MADE_UP_ROWS, MADE_UP_VALUES = 2048, 400_000


@dataclass(frozen=True)
class Profiles(DirectTransform):
    channels, targets = ("departure from level",), ("level",)

    calendar: list
    """The fields of a `Calendar`."""
    roots: list[bool]
    """The series that had never been negative. Noise mostly grows with their level, which a square root undoes."""
    categories: dict[str, Categories]
    """Of the `known` covariates and the `past` ones."""
    moments: dict[str, list[list[float]]]
    """Their features' means and deviations."""
    neighbours: list[list[int]]
    weights: list[list[float]]
    """Of each series' neighbours."""

    @classmethod
    def fit(cls, history: Panel) -> Self:
        categories, moments = {}, {}
        for kind in "known", "past":
            categories[kind] = categories_of(getattr(history, kind), history.dates)
            numbers = as_numbers(getattr(history, kind), categories[kind], history.dates, history.series)
            table = pd.DataFrame(np.concatenate(numbers.swapaxes(0, 1)), dtype=float)
            # By its own deviation, a rare flag would be huge.
            deviation = table.std().mask((table.isin([0, 1]) | table.isna()).all(), 0.5)
            moments[kind] = [table.mean().fillna(0).tolist(), deviation.where(deviation > 0, 1).tolist()]
        calendar = list(Calendar.of(history.dates, history.season))
        return cls(calendar, [], categories, moments, *nearest(correlations(_moves(history)))).with_series(history)

    def with_series(self, history: Panel) -> Self:
        never_negative = ~(history.table < 0).any().to_numpy()
        return replace(self, roots=[*self.roots, *never_negative[len(self.roots) :].tolist()])

    def layout_moves(self, history: Panel) -> Rows:
        return _moves(history)

    def encode(self, panel: Panel) -> Numbers:
        video = self.source(panel, np.arange(len(panel.series))[None])
        departures = _over(video.outcomes[1:] - video.levels[:-1, ..., 0], video.scales[:-1, ..., 0])
        return np.pad(departures[: len(panel) - 1, 0, :, None] / 2, [(1, 0), (0, 0), (0, 0)])

    def source(self, panel: Panel, pixels: Pixels) -> ProfileVideo:
        return ProfileVideo(self, panel.extended(), pixels)

    def made_up(self, history: Panel, pixels: int) -> ProfileVideo:
        dates = history.dates[-max(MADE_UP_ROWS, 4 * history.task.horizon) :]
        patches = max(MADE_UP_VALUES // (len(dates) * pixels), 8)
        values = made_up_series(len(dates), patches, pixels, Calendar(*self.calendar).lengths)
        panel, places = Panel(pd.DataFrame(values, dates), history.task), np.arange(patches * pixels)
        neighbours, weights = nearest_in_groups(_moves(panel), pixels)
        made = replace(self, roots=[True] * len(places), neighbours=neighbours, weights=weights)
        return made.source(panel, places.reshape(patches, pixels))

    def covariates(self, kind: str, panel: Panel, pixels: Pixels) -> Float[np.ndarray, "rows patches pixels features"]:
        """Standardised. A missing value counts as the mean."""
        table, (mean, deviation) = getattr(panel, kind), np.array(self.moments[kind], np.float32)
        if table.columns.empty:
            return np.broadcast_to(np.float32(0), (len(panel), *pixels.shape, len(mean)))
        numbers = np.nan_to_num(
            (as_numbers(table, self.categories[kind], panel.dates, panel.series) - mean) / deviation
        )
        own = numbers[:, pixels] if numbers.shape[1] > 1 else numbers[:, None]
        return np.broadcast_to(own, (len(panel), *pixels.shape, len(mean)))


def _moves(history: Panel) -> Rows:
    """Over half a horizon, and without the season, which even unrelated series share."""
    table = history.table.mask(history.wild)
    usual = table.groupby(np.arange(len(table)) % history.season).transform("mean")
    return (table - usual).diff(max(history.task.horizon // 2, 1)).to_numpy()


def _over(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Zero where a series has no scale yet."""
    return (values / np.where(scale > 0, scale, np.inf)).clip(-FARTHEST, FARTHEST)


class ProfileVideo:
    """A panel as channels over [rows, patches, pixels]. None of them uses a later row."""

    def __init__(self, transform: Profiles, panel: Panel, pixels: Pixels) -> None:
        calendar, self.task = Calendar(*transform.calendar), panel.task
        keys, self.calendar = calendar.keys(panel.dates), calendar.features(panel.dates)
        self.trust = calendar.span / (calendar.span + HALF_TRUST * calendar.spacing)
        cycles = [*((key, QUICK) for key in keys), (keys[0], SLOW)]
        self.previous = [previous_rows(key) for key, _ in cycles]
        self.known, self.past = (transform.covariates(kind, panel, pixels) for kind in ("known", "past"))

        def channels(*tables: pd.DataFrame | np.ndarray) -> Float[np.ndarray, "rows patches pixels channels"]:
            return np.stack(tables, axis=-1, dtype=np.float32).reshape(len(panel), *pixels.shape, -1)

        table = pd.DataFrame(np.where(pixels.ravel() < 0, np.nan, panel.outcomes[:, pixels.ravel()]))
        self.roots, self.pixels, self.last = np.array(transform.roots)[pixels], pixels, panel.levels
        stable = table.where(np.broadcast_to(~self.roots.ravel(), table.shape), np.sign(table) * np.sqrt(table.abs()))
        # Counting from the first value keeps float32 exact enough for a series that is far from zero.
        first = stable.bfill().iloc[0].fillna(0)
        self.first, self.outcomes = first.to_numpy().reshape(pixels.shape), channels(stable - first)[..., 0]
        tame = table.mask(panel.wild[:, pixels.ravel()])
        self.deviation = tame.std().to_numpy().reshape(pixels.shape)
        seen = (stable - first).where(tame.notna()).astype(np.float32)
        del table, stable, tame  # Of a large panel, these take half a gigabyte.

        # A gap follows the season, from the last value before it.
        usual = pd.DataFrame(profile(seen.to_numpy(), keys[0]))
        filled = seen.fillna(usual + (seen - usual).ffill()).fillna(seen.ffill())
        self.filled, self.gaps = channels(filled)[..., 0], channels(seen.isna())[..., 0] > 0
        self.present = np.isfinite(self.filled)
        means = ((profile(seen.to_numpy(), *cycle), cycle) for cycle in cycles)
        self.profiles = [channels(mean, profile(np.abs(seen.to_numpy() - mean), *cycle)) for mean, cycle in means]

        span = max(calendar.season, RECENT)

        def mean(table: pd.DataFrame, seasons: int) -> pd.DataFrame:
            return table.ewm(span=seasons * span).mean().astype(np.float32)

        self.levels = channels(*(mean(filled, n) for n in (1, 4, 16)), seen.expanding().mean())
        swings = (seen - self.levels[..., 0].reshape(seen.shape)).abs()
        lasting = mean(swings, 32)
        self.scales = channels(0.7 * mean(swings, 2) + 0.3 * lasting, lasting, mean(seen.diff().abs(), 1))
        self.scales[np.isnan(self.scales)] = 0
        del seen, usual, filled, swings, lasting

        # Neighbours show how far they are from their mean, and from their profile.
        like, smoothed = self.previous[len(keys) > 1], self.profiles[len(keys) > 1][..., 0]

        def around(centre: np.ndarray) -> np.ndarray:
            apart = _over(self.filled - centre, self.scales[..., 1])
            apart = np.where(self.gaps, np.nan, apart).reshape(len(panel), -1)
            return channels(*neighbourhood_means(apart, pixels.ravel(), transform.neighbours, transform.weights))

        self.around = around(self.levels[..., -1]), around(np.where(like[:, None, None] < 0, np.nan, smoothed[like]))

    def _units(self, patches: PerClip, origins: PerClip) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's centre and scale. The longer the horizon, the more rows the centre is the mean of."""
        rows = (origins[:, None] - np.arange(np.clip(self.task.horizon // 4, 1, 6))).clip(0)
        recent, last = self.filled[rows, patches[:, None]], self.filled[origins, patches][:, None]
        return np.nan_to_num(np.where(np.isnan(recent), last, recent).mean(axis=1)), self.scales[origins, patches, :, 0]

    def _like(self, cycle: int, rows: np.ndarray, origins: PerClip) -> np.ndarray:
        """For each of the clips' rows, the last one before it with its key that is known at the origin; or -1."""
        previous = self.previous[cycle]
        like = np.where(rows < 0, -1, previous[rows.clip(0)])
        while (unknown := like > origins[:, None]).any():
            like = np.where(unknown, previous[like], like)
        return like

    def inputs(self, patches: PerClip, origins: PerClip) -> Inputs:
        length, patch = CONTEXT_FRAME_ROWS * self.task.context, patches[:, None]
        rows, recent = origins[:, None] + np.arange(1 - length, self.task.horizon + 1), min(RECENT, length)
        before, after = rows[:, :length].clip(0), rows[:, length:]
        centre, scale = self._units(patches, origins)

        # Last come the pixels, which keeps NumPy's loops long: [clips, rows, channels, pixels].
        values = _over(self.filled[before, patch] - centre[:, None], scale[:, None])[:, :, None]
        likes = [self._like(cycle, rows[:, length - recent :], origins) for cycle in range(len(self.profiles))]
        usual, widths = [], []
        for like, profiles in zip(likes, self.profiles, strict=True):
            known, (mean, spread) = (
                np.where(like < 0, np.float32(np.nan), 1)[..., None],
                profiles[like, patch].transpose(3, 0, 1, 2),
            )
            usual += [self.filled[like, patch] * known, mean * known]
            widths.append((spread * known)[:, recent:])
        paths = _over(np.stack(usual, axis=2) - centre[:, None, None], scale[:, None, None])
        spreads = _over(np.stack(widths, axis=2), scale[:, None, None])
        departures, paths = _or_zero(values[:, -recent:] - paths[:, :recent]), paths[:, recent:]

        def by_frame(array: np.ndarray) -> np.ndarray:
            return array.reshape(len(array), self.task.context, CONTEXT_FRAME_ROWS, *array.shape[2:]).mean(axis=2)

        known, past = (covariates[before, patch].swapaxes(2, 3) for covariates in (self.known, self.past))
        around = np.concatenate([means[before[:, -recent:], patch] for means in self.around], -1).swapaxes(2, 3)
        lasting = _over(self.scales[origins, patches, :, 1], scale)
        parts = [
            values,
            3 * np.diff(values[:, -CONTEXT_FRAME_ROWS:], axis=1),
            2 * departures,
            _over(self.levels[origins, patches].swapaxes(1, 2) - centre[:, None], scale[:, None]),
            np.log(_over(self.scales[origins, patches, :, 1:].swapaxes(1, 2), scale[:, None]) + 0.02),
            2 * np.tanh(_over(centre + self.first[patches], scale) / 8),
            np.isnan(paths[:, 0, ::2]),
            by_frame(self.gaps[before, patch] | (rows[:, :length, None] < 0)),
            2 * (around[:, :-1] - around[:, -1:]) * lasting[:, None, None],
            around[:, -1],
            by_frame(known),
            by_frame(past),
            past[:, -recent:],
        ]
        summary = np.concatenate([part.reshape(len(part), -1, part.shape[-1]) for part in parts], 1, dtype=np.float32)
        # A profile carries the covariates' effect of its own rows, so those are shown too.
        like = likes[0][:, recent:]
        covariates = self.known[after, patch], self.known[np.where(like < 0, after, like), patch]
        ahead = np.concatenate([paths, 2 * spreads, *(part.swapaxes(2, 3) for part in covariates)], axis=2)
        offsets = np.concatenate([departures[:, -1], departures.mean(axis=1), values[:, -1]], axis=1)
        summary, ahead, paths, offsets, spreads = (
            _or_zero(part).swapaxes(-1, -2) for part in (summary, ahead, paths, offsets, spreads)
        )
        base = np.full((len(origins), 1, 1, 1), 0.3, np.float32)
        present, trust = self.present[origins, patches], np.full(len(origins), self.trust, np.float32)
        return Inputs(summary, ahead, self.calendar[after], paths, offsets, spreads, base, present, trust)

    def targets(self, patches: PerClip, origins: PerClip) -> tuple[np.ndarray, np.ndarray]:
        centre, scale = self._units(patches, origins)
        outcomes = self.outcomes[origins[:, None] + np.arange(1, self.task.horizon + 1), patches[:, None]]
        level = np.abs((centre + self.levels[origins, patches, :, 0]) / 2 + self.first[patches]) + scale / 2
        cost = _over(scale * np.where(self.roots[patches], 2 * level, 1), self.deviation[patches])
        zero = self.roots[patches, None] & (outcomes == -self.first[patches, None].astype(np.float32))
        return _over(outcomes - centre[:, None], scale[:, None]) - np.float32(BELOW_ZERO) * zero, _or_zero(cost)

    def values(self, quantiles: Quantiles, patches: PerClip, origins: PerClip) -> Quantiles:
        def each(array: np.ndarray) -> np.ndarray:
            return array[:, None, :, None]

        centre, scale = map(each, self._units(patches, origins))
        stable = each(self.first[patches]) + centre + scale * quantiles.astype(float)
        values = np.where(each(self.roots[patches]), stable * np.abs(stable), stable)
        return np.where(
            scale > 0, values, each(self.last[origins[:, None], self.pixels[patches]])
        )  # A constant stays exact.


def _or_zero(array: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(array), 0, array)

"""What kind of series these are: stationarity, autocorrelation, components and correlation, each with a reading."""

import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa import stattools
from statsmodels.tsa.seasonal import seasonal_decompose

from data_pipeline.dates import season_of
from data_pipeline.errors import require
from data_pipeline.settings import TaskConfig
from data_pipeline.wording import counted, listed, moment
from srvp_jax.evaluation.significance import LEVEL

Model = Literal["auto", "additive", "multiplicative"]

FEWEST_ROWS, MOST_ROWS = 20, 50_000
MOST_LAGS = 400


class Stationarity(NamedTuple):
    """The p-values of two tests with opposite nulls: a unit root for ADF, and stationarity for KPSS."""

    adf: float
    kpss: float

    @property
    def verdict(self) -> str:
        votes = (self.adf < LEVEL) + (self.kpss >= LEVEL)
        return ("not stationary", "borderline", "stationary")[votes]


@dataclass(frozen=True)
class Components:
    model: Model
    parts: pd.DataFrame
    """`trend`, `season` and `remainder`: terms of a sum, or factors of a product."""


@dataclass(frozen=True)
class SeriesDiagnosis:
    name: str
    values: pd.Series
    levels: Stationarity
    moves: Stationarity
    acf: Float[np.ndarray, " lags"]
    """Of the moves, from lag 1, as is `pacf`."""
    pacf: Float[np.ndarray, " lags"]
    ljung_box: float
    ljung_box_of_sizes: float
    components: Components | None

    @property
    def strengths(self) -> tuple[float, float]:
        """Of the trend and of the season: the share that each has of its variance together with the remainder's."""
        if self.components is None:
            return np.nan, np.nan
        terms = self.components.parts if self.components.model == "additive" else np.log(self.components.parts)
        totals = ((terms[part] + terms["remainder"]).var() for part in ("trend", "season"))
        trend, season = (max(0, 1 - terms["remainder"].var() / total) if total > 0 else 0.0 for total in totals)
        return trend, season

    @property
    def band(self) -> float:
        """White noise keeps 95% of its autocorrelations within this."""
        return 1.96 / np.sqrt(len(self.values) - 1)

    @property
    def memory(self) -> str:
        if self.ljung_box >= LEVEL:
            return "white noise"
        # Over thousands of rows, a correlation too small to use is still significant.
        return "weakly autocorrelated" if np.abs(self.acf).max() < 0.15 else "autocorrelated"

    @property
    def seasonality(self) -> str:
        if self.components is None:
            return "untested"
        return ("absent", "weak", "strong")[np.searchsorted([0.2, 0.6], self.strengths[1])]

    @property
    def readings(self) -> dict[str, str]:
        lag, partial = np.abs(self.acf).argmax(), np.abs(self.pacf).argmax()
        readings = {
            "Stationarity": f"The level is {self.levels.verdict}, and the moves are {self.moves.verdict}.",
            "Autocorrelation": f"The moves look {'like ' * (self.ljung_box >= LEVEL)}{self.memory}. The ACF is largest "
            f"at lag {lag + 1} ({self.acf[lag]:.2f}), and the PACF at lag {partial + 1} ({self.pacf[partial]:.2f}). "
            f"Large moves {'come' if self.ljung_box_of_sizes < LEVEL else 'do not come'} in clusters.",
        }
        if parts := self.components:
            readings["Components"] = (
                f"In the {parts.model} decomposition the season is {self.seasonality} (strength "
                f"{self.strengths[1]:.2f}), and the trend has strength {self.strengths[0]:.2f}."
            )
        return readings


@dataclass(frozen=True)
class Diagnosis:
    scope: str
    """Which rows and series were looked at, and what a move is."""
    season: int
    series: list[SeriesDiagnosis]
    correlation: pd.DataFrame

    @property
    def readings(self) -> dict[str, str]:
        """What holds across the series, and what it means for forecasting."""
        readings = {
            "Stationarity": f"The level is {_tally([s.levels.verdict for s in self.series])}. The moves are "
            f"{_tally([s.moves.verdict for s in self.series])}. A stationary series returns to its mean; for one "
            "that does not, forecast the change. Borderline means that ADF and KPSS disagree.",
            "Autocorrelation": f"The moves are {_tally([s.memory for s in self.series])}. Only clear autocorrelation "
            "lets a series' own past tell its direction. Large moves come in clusters in "
            f"{sum(s.ljung_box_of_sizes < LEVEL for s in self.series)} of {len(self.series)}; there the spread can be "
            "forecast, and Ljung-Box is too quick to reject white noise.",
            "Season": f"A season of {self.season} rows is {_tally([s.seasonality for s in self.series])}."
            if any(s.components for s in self.series)
            else "Nothing was decomposed: that needs two whole seasons. Give a season's length with --season.",
        }
        pairs = self.correlation.where(np.triu(np.ones(self.correlation.shape, bool), 1)).stack().dropna()
        if len(pairs):
            readings["Correlation"] = (
                f"The moves' mean correlation is {pairs.mean():.2f}. It is highest for {' and '.join(pairs.idxmax())} "
                f"({pairs.max():.2f}), and lowest for {' and '.join(pairs.idxmin())} ({pairs.min():.2f})."
                if len(pairs) > 1
                else f"The two series' moves have a correlation of {pairs.iloc[0]:.2f}."
            )
        return readings

    def tests(self) -> pd.DataFrame:
        """A row for each series: p-values, and the strengths of trend and season."""
        columns = ["ADF level", "KPSS level", "ADF moves", "KPSS moves", "Ljung-Box", "trend", "season"]
        rows = [(*s.levels, *s.moves, s.ljung_box, *s.strengths) for s in self.series]
        return pd.DataFrame(rows, pd.Index([s.name for s in self.series], name="series"), columns)


def diagnose(table: pd.DataFrame, season: int | None = None, model: Model = "auto") -> Diagnosis:
    """Test each series on the rows where it was observed. Without a `season`, the dates give one."""
    require(season is None or season > 0, "--season must be above zero.")
    season, table = season_of(table.index, TaskConfig(season=season)), table.iloc[-MOST_ROWS:]
    positive = not (table <= 0).any(axis=None)
    require(positive or model != "multiplicative", "A multiplicative decomposition needs values above zero.")
    scaled = np.log(table) if positive else table
    moves = scaled.apply(lambda column: column.dropna().diff()).iloc[1:]
    testable = (table.count() >= FEWEST_ROWS) & (moves.std() > 1e-9 * moves.abs().mean())
    require(testable.any(), f"Too few rows or no variation: a series needs {FEWEST_ROWS} values, and moves that vary.")
    scope = (
        f"{testable.sum():,} series, {counted(len(table), 'row')}, {moment(table.index[0])} to "
        f"{moment(table.index[-1])}. A move is the change in {'the logarithm' if positive else 'value'} from one row "
        "to the next."
    )
    if not testable.all():
        scope += f" Too short or too even to test: {listed(table.columns[~testable])}."
    series = [_diagnose(table[name], moves[name], season, model) for name in table.columns[testable]]
    return Diagnosis(scope, season, series, moves.loc[:, testable].corr())


def _diagnose(values: pd.Series, moves: pd.Series, season: int, model: Model) -> SeriesDiagnosis:
    steps = moves.dropna().to_numpy()
    lags = min(max(20, 2 * season + 1), MOST_LAGS, len(steps) // 3)
    tested = min(max(10, 2 * season), lags)
    with warnings.catch_warnings(action="ignore"):  # of p-values at the edge of KPSS's table
        return SeriesDiagnosis(
            name=str(values.name),
            values=values.dropna(),
            levels=_stationarity(values.dropna().to_numpy(), season),
            moves=_stationarity(steps, season),
            acf=(acf := stattools.acf(steps, nlags=lags))[1:],
            pacf=stattools.levinson_durbin(acf, lags, isacov=True)[2][1:],
            ljung_box=_ljung_box(steps, tested),
            ljung_box_of_sizes=_ljung_box(np.abs(steps - steps.mean()), tested),
            components=_decompose(values.ffill(limit_area="inside").dropna(), season, model),
        )


def _stationarity(values: Float[np.ndarray, " rows"], season: int) -> Stationarity:
    # Fixed lags, enough to span a season: a search by AIC would fit dozens of regressions for each series.
    lags = min(max(round(len(values) ** (1 / 3)), min(season, 60)), len(values) // 4)
    adf = stattools.adfuller(values, maxlag=lags, autolag=None, result_object=False)
    return Stationarity(float(adf[1]), float(stattools.kpss(values, nlags=lags, result_object=False)[1]))


def _ljung_box(values: Float[np.ndarray, " rows"], lags: int) -> float:
    return float(acorr_ljungbox(values, lags=[lags])["lb_pvalue"].iloc[0])


def _decompose(values: pd.Series, season: int, model: Model) -> Components | None:
    """The classical decomposition by moving averages. `auto` takes the model that leaves less unexplained."""
    if season < 2 or len(values) < 2 * season:
        return None
    models: list[Model] = [model] if model != "auto" else ["additive", "multiplicative"]
    fits = {}
    for name in models[: 2 if (values > 0).all() else 1]:
        fit = seasonal_decompose(values.to_numpy(), name, period=season)
        fitted = fit.trend + fit.seasonal if name == "additive" else fit.trend * fit.seasonal
        fits[name] = np.nanvar(values.to_numpy() - fitted), fit
    best = min(fits, key=lambda name: fits[name][0])
    fit = fits[best][1]
    parts = pd.DataFrame({"trend": fit.trend, "season": fit.seasonal, "remainder": fit.resid}, values.index)
    return Components(best, parts)


def _tally(verdicts: list[str]) -> str:
    counts = Counter(verdicts).most_common()
    if len(counts) == 1:
        return verdicts[0] + (f" in all {len(verdicts)} series" if len(verdicts) > 1 else "")
    return ", ".join(f"{verdict} in {count}" for verdict, count in counts) + " series"

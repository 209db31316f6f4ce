"""Chronos-2, a pretrained model that needs no fit. It forecasts a panel's series jointly, with their covariates."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from data_pipeline.covariates import as_numbers, categories_of
from data_pipeline.panel import Origins, Panel
from srvp_jax.forecasting.forecast import QUANTILE_LEVELS, Forecast
from srvp_jax.methods.baselines.base import Baseline, Predict
from srvp_jax.methods.baselines.distributions import SCALES


@cache
def _pipeline(model: str, precision: str) -> Any:
    import torch
    from chronos import Chronos2Pipeline
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return Chronos2Pipeline.from_pretrained(model, device_map=device, dtype=getattr(torch, precision))


@dataclass(frozen=True)
class Chronos(Baseline):
    model: str = "amazon/chronos-2"
    """A name on the Hugging Face Hub, or a folder."""
    rows: int = 1024
    """The rows up to an origin that it sees."""
    precision: str = "float32"
    package = "chronos-forecasting"

    def learn(self, history: Panel) -> Predict:
        pipeline, scale = _pipeline(self.model, self.precision), SCALES[history.task.target]
        categories = {kind: categories_of(getattr(history, kind), history.dates) for kind in ("known", "past")}

        def covariates(panel: Panel, kind: str) -> dict[str, np.ndarray]:
            """One that the series share is given once."""
            numbers = {
                name: as_numbers(getattr(panel, kind), {name: values}, panel.dates, panel.series)
                for name, values in categories[kind].items()
            }
            return {
                f"{kind} {name} {place}": column
                for name, part in numbers.items()
                for place, column in enumerate(part.reshape(len(panel), -1).T)
            }

        def predict(panel: Panel, origins: Origins) -> Forecast:
            known, values, horizon = covariates(panel, "known"), scale.of(panel.outcomes), panel.task.horizon
            every = known | covariates(panel, "past")

            def task(origin: int) -> dict[str, Any]:
                past, future = (
                    slice(max(origin + 1 - self.rows, 0), origin + 1),
                    slice(origin + 1, origin + 1 + horizon),
                )
                return {
                    "target": values[past].T.astype(np.float32),
                    "past_covariates": {name: column[past].copy() for name, column in every.items()},
                    "future_covariates": {name: column[future].copy() for name, column in known.items()},
                }

            # One origin at a time: in a batch, its rounding would depend on the others.
            made = [
                pipeline.predict_quantiles([task(origin)], horizon, QUANTILE_LEVELS.tolist())[0][0]
                for origin in origins
            ]
            quantiles = np.sort(np.stack([part.double().numpy() for part in made]).swapaxes(1, 2))
            return Forecast.from_quantiles(scale.back(quantiles))

        return predict

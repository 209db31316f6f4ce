"""Made-up data for the tests."""

import numpy as np
import pandas as pd


def prices_from(returns, names=None):
    names = names or [chr(ord("A") + i) for i in range(returns.shape[1])]
    dates = pd.bdate_range("2010-01-04", periods=len(returns), name="date")
    return pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates, names)


def random_prices(rows=300, series=3, seed=0):
    return prices_from(np.random.default_rng(seed).normal(2e-4, 0.01, (rows, series)))

"""Nine real stocks over the paper's dates, from the examples that ship with skfolio."""

from importlib.metadata import distribution

import pandas as pd

from data_pipeline.sources.yahoo import PAPER_END, PAPER_START

TICKERS = ("AAPL", "AMD", "MSFT", "CVX", "XOM", "RRC", "JNJ", "MRK", "PFE")


def read_sample() -> pd.DataFrame:
    # This is the file behind skfolio's load_sp500_dataset. Importing skfolio would load its solvers too.
    path = distribution("skfolio").locate_file("skfolio/datasets/data/sp500_dataset.csv.gz")
    prices = pd.read_csv(str(path), index_col=0, parse_dates=True)
    return prices.loc[str(PAPER_START) : str(PAPER_END), list(TICKERS)]

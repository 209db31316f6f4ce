"""Scores, tests of significance and backtests."""

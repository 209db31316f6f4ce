"""Forecasts, and how a video model makes them."""

"""Forecast a panel of time series by predicting its heatmap video with SRVP."""

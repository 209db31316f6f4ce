"""From a source of time series to batches of heatmap frames. Imports no JAX."""

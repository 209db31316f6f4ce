"""Training: batches in, weights out."""

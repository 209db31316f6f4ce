"""Training: the step, the loop, and the run folder that they fill."""

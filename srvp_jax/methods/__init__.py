"""All that forecasts: the video method and its run folder, calibration, and the baselines."""

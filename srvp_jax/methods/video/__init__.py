"""The video method: from a config and a history to a run folder, and from that to forecasts."""

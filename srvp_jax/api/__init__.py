"""What a script or a notebook calls to get today's forecast."""

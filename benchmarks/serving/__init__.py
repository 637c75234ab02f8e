"""Programs that start a baton cluster and measure it."""

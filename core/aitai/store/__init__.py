"""The run folder, which is a run's only state."""

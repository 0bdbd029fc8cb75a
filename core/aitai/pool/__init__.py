"""Hands a run's work to its workers."""

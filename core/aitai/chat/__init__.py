"""Conversations between a model and its tools."""

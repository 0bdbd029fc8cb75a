"""Kinds of task: their items, their answers, and how a model is scored on them."""

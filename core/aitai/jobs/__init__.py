"""A job from its brief to its result: its rules, the work that it makes, and who is to blame."""

"""A whole run: starting or resuming it, its steps, and its final figures."""

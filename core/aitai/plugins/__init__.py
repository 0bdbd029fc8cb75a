"""What a plugin implements, how plugins are found, and which of them a run uses."""

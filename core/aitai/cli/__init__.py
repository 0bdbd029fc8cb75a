"""The `aitai` command."""

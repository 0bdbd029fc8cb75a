"""For those who write families: a scaffold, families from JSONL, and the checks."""

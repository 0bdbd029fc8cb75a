"""An agent's attempt at a brief, from the schedule to the record."""

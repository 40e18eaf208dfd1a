"""Input files in, rows out. Nothing here knows about tokens."""

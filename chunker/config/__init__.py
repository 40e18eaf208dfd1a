"""The config: its schema, and how a file, a dict and overrides become one checked config per split."""

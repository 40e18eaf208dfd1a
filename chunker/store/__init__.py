"""The output folder: its files, how they are committed, and how they are read back."""

"""The page on which a person reads and corrects answers. Its `script/` and `styles/` are joined into one file."""

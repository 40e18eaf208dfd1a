"""`chunker init`, which guesses a config from the data."""

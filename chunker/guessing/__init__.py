"""`chunker init`: what the columns of unknown data mean, and a config for it."""

"""Windows out to a reader that chunker does not run, and its replies back in."""

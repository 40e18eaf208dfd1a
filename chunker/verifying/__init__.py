"""`chunker verify`: an output held against its checksums, and against its own texts."""

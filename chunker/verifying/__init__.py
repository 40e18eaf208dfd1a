"""`chunker verify`: an output held against its checksums, and against a second statement of the rules."""

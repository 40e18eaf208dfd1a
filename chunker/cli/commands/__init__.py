"""A module for each step. A command imports what it needs when it is called, so that `--help` stays quick."""

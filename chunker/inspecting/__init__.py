"""`check`, `stats` and `show`: facts about data and outputs, as plain values that the command line draws."""

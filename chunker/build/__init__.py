"""The commands that start from a config or make one: init, check, run, status and submit."""

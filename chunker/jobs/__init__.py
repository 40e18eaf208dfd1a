"""Planning the work, and doing it: on one machine, as tasks, or on Slurm."""

"""The Python process that a job runs in: its signals, forks, garbage collector and script."""

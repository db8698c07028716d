"""The script's side of a job: starting it, waiting for it, and collecting its results."""

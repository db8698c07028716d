"""What `headrace explain` says about a job without running it."""

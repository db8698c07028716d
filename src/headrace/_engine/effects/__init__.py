"""What the job's own code may do, worked out without running it."""

"""What a job with a dashboard remembers of its past, in memory and after its end."""

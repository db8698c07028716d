"""What the supervisor, its workers and those who control a job say to each other."""

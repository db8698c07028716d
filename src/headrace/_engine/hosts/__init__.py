"""The threads and processes on one machine in which the supervisor and the workers run."""

"""The sockets between a job's processes."""

"""The supervisor, which starts a job, takes its checkpoints and restarts its workers."""

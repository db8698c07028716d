"""Comparing a job with a checkpoint that another version of it may have written."""

"""Runs a plan one call at a time, for the test harness."""

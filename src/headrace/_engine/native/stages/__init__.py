"""Operators as native stages: their kernels, their state, and their way back to Python."""

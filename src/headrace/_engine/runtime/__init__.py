"""The supervisor, the worker loop and the exchange between tasks."""

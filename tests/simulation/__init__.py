"""The real supervisor, workers, operators and file sink, on simulated time, channels and storage.

A seed decides everything, so a failure can be replayed: `python -m simulation SEED`, with `tests`
on PYTHONPATH.
"""

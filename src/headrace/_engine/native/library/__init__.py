"""Routines that compiled code calls. They are written in the dialect of `backend.lowering`."""

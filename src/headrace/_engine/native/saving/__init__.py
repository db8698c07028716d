"""Typed tables on their way into checkpoints as bytes, and back."""

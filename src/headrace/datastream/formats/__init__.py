"""Formats that turn files and messages into records, and back."""

__all__: list[str] = []

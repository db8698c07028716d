"""Formats that turn the bytes of files into records."""

__all__: list[str] = []

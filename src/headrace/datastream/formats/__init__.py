"""Formats that turn the bytes of files into records."""

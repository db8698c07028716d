"""The checkpoint protocol and its format on disk."""

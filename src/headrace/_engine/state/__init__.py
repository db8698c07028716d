"""Keyed and operator state, key groups and serialisation."""

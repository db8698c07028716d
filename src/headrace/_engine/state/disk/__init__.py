"""Keyed state in RocksDB, behind a write-back cache of objects."""

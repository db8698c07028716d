"""Typed tables as a write-back cache of RocksDB. `store` has the theory."""

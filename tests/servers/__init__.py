"""Real servers for tests, fetched when first needed and started on loopback."""

"""Windows, and their assigners, triggers, evictors and merging."""

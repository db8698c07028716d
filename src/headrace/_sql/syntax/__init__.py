"""From text to a tree. Only this package imports sqlglot, and `tree` does not."""

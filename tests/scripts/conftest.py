from support.processes import shell  # noqa: F401

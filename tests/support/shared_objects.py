"""Objects that several operators share. Those of a test's own module are copied for each one."""

GROUPS = {n: [] for n in range(5)}
SKIP = object()

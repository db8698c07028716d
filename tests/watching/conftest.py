from support.browser import page, patient  # noqa: F401
from support.processes import shell  # noqa: F401
from support.watching import watch  # noqa: F401

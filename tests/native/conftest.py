from support.controls import journal  # noqa: F401
from support.counting import counting  # noqa: F401
from support.processes import shell  # noqa: F401

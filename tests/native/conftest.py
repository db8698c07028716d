import pytest

pytest.register_assert_rewrite("support.counting", "support.processes", "support.tiers")

from support.controls import journal  # noqa: E402, F401
from support.counting import counting  # noqa: E402, F401
from support.processes import shell  # noqa: E402, F401

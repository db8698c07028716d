import pytest

pytest.register_assert_rewrite("support.processes")

from support.processes import shell  # noqa: E402, F401

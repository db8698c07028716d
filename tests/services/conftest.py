import pytest

pytest.register_assert_rewrite("support.kafka_windows", "support.processes")

from servers.fixtures import broker, database, postgres  # noqa: E402, F401
from support.controls import journal, start  # noqa: E402, F401
from support.processes import shell  # noqa: E402, F401

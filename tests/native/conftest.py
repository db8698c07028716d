import pytest

from headrace._engine.native import tier
from support.controls import journal  # noqa: F401
from support.counting import counting  # noqa: F401
from support.processes import shell  # noqa: F401


@pytest.fixture(autouse=True)
def records_wait_for_the_compiler(monkeypatch):
    """So that the record at which a chain goes native does not depend on the machine's load."""
    monkeypatch.setattr(tier, "_PAUSE_SECONDS", None)

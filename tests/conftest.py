import logging
import os
import tempfile
from pathlib import Path

import pytest

from support.backends import CONFIGURATIONS, backend  # noqa: F401
from support.jobs import PATIENCE

pytest.register_assert_rewrite(
    "support.counting", "support.kafka_windows", "support.processes", "support.tiers"
)


# Tests share their machine code, with earlier runs too, and keep it out of the user's own cache.
os.environ["HEADRACE_CODE_CACHE"] = f"{tempfile.gettempdir()}/headrace-tests-{os.geteuid()}"


def pytest_addoption(parser):
    parser.addoption("--backend", choices=CONFIGURATIONS, help="for tests that choose none")


def pytest_collection_modifyitems(items):
    """A test may have to fetch its server, and in CI the slow ones share two cores with them."""
    slow = "exhaustive", "hdfs", "kafka", "mysql", "postgres", "ray", "s3", "thorough"
    for item in items:
        if any(map(item.get_closest_marker, slow)):
            item.add_marker(pytest.mark.timeout(600))


@pytest.fixture(autouse=True)
def patience(request, monkeypatch, pytestconfig):
    marker = request.node.get_closest_marker("timeout")
    limit = float(marker.args[0] if marker else pytestconfig.getini("timeout"))
    monkeypatch.setattr(PATIENCE, "seconds", min(PATIENCE.seconds, 0.8 * limit))


@pytest.fixture(autouse=True)
def own_run_folder(monkeypatch, pytestconfig):
    """`headrace list` sees this test's jobs alone. The path is short, as a socket's must be."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setenv("HEADRACE_RUN_DIR", folder)
        monkeypatch.delenv("HEADRACE_CONF", raising=False)
        if name := pytestconfig.getoption("--backend"):
            monkeypatch.setenv("HEADRACE_CONF", str(CONFIGURATIONS[name]))
        yield


@pytest.fixture(autouse=True, scope="session")
def shared_state_folder(tmp_path_factory):
    """For the jobs of fixtures that outlive a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def own_state_folder(monkeypatch):
    """Checkpoints without a directory reach neither the user's own nor another test."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("XDG_STATE_HOME", folder)
        yield Path(folder)


@pytest.fixture
def diagnostics(caplog):
    """`caplog`, attached to headrace's logger, which does not propagate."""
    logger = logging.getLogger("headrace")
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)

import logging
import tempfile

import pytest

from support.backends import CONFIGURATIONS, backend  # noqa: F401
from support.jobs import PATIENCE

pytest.register_assert_rewrite("support.tiers")


def pytest_addoption(parser):
    parser.addoption("--backend", choices=CONFIGURATIONS, help="for tests that choose none")


def pytest_collection_modifyitems(items):
    """A test may have to fetch its server, and in CI the slow ones share two cores with them."""
    slow = "exhaustive", "hdfs", "kafka", "postgres", "ray", "s3", "thorough"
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


@pytest.fixture
def diagnostics(caplog):
    """`caplog`, attached to headrace's logger, which does not propagate."""
    logger = logging.getLogger("headrace")
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)

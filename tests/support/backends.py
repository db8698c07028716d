"""Running a test, or the whole suite, with each state backend as the default."""

from pathlib import Path

import pytest

from headrace._engine.core.settings import read_yaml

CONFIGURATIONS = {
    path.stem: path for path in sorted(Path(__file__).parent.glob("configurations/*.yaml"))
}


def settings_of(name):
    return read_yaml(CONFIGURATIONS[name])


def on(*names, thorough=()):
    """Runs a test on these backends, and on more outside `make test`."""
    more = [pytest.param(name, marks=pytest.mark.thorough) for name in thorough]

    def decorate(test):
        test = pytest.mark.parametrize("backend", [*names, *more], indirect=True)(test)
        return pytest.mark.usefixtures("backend")(test)

    return decorate


@pytest.fixture(params=["filesystem", "memory", "rocksdb-cramped"])
def backend(request, monkeypatch, own_run_folder):
    monkeypatch.setenv("HEADRACE_CONF", str(CONFIGURATIONS[request.param]))
    return request.param

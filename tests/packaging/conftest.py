"""These checks download and install much, so they are collected only on request:

    pip install twine uv
    pytest tests/packaging --installs

They check the last commit, and not the files as they are now.
"""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def pytest_addoption(parser):
    parser.addoption("--installs", action="store_true", help="build and install the package")


def pytest_ignore_collect(config):
    return None if config.getoption("--installs", default=False) else True


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
    return folder


@pytest.fixture(scope="session")
def dist(clone, tmp_path_factory):
    """`build` makes the source archive, and then the wheel from that."""
    folder = tmp_path_factory.mktemp("dist")
    build = sys.executable, "-m", "build", "--installer", "uv", "--outdir", folder, clone
    subprocess.run(build, check=True)
    return folder


@pytest.fixture(scope="session")
def wheel(dist):
    [path] = dist.glob("*.whl")
    return path

"""Each extra, alone in a new environment outside the checkout, runs its example."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from servers import ray
from servers.fixtures import broker, database, mariadb, mysql, postgres  # noqa: F401
from servers.hdfs import hdfs, hdfs_server  # noqa: F401
from servers.running import running
from servers.s3 import s3, s3_server  # noqa: F401
from support.processes import shell  # noqa: F401

pytestmark = pytest.mark.timeout(900)

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = sorted(PROJECT["optional-dependencies"].keys() - {"all", "dev"})
PAGE = (ROOT / "examples/extras/README.md").read_text()
SCRIPTS = dict(re.findall(r"^\| `(\w+)` \| `headrace run .*?(\w+\.py)", PAGE, re.MULTILINE))
SUMS = sorted(re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1].splitlines())


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def install(folder, *requirements):
    """Returns the folder of its commands."""
    uv("venv", "--python", sys.executable, folder)
    uv("pip", "install", "--python", folder, *requirements)
    return folder / "bin"


@pytest.fixture(scope="session")
def without_extras(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("plain"), wheel)


@pytest.fixture(params=["wheel", "git", "oldest-dependencies"])
def with_extra(request, extra, wheel, clone, tmp_path):
    oldest = "--resolution", "lowest-direct", "-r", clone / "pyproject.toml", "--extra", extra
    requirements = {
        "wheel": [f"{wheel}[{extra}]"],
        "git": [f"headrace[{extra}] @ git+{clone.as_uri()}"],
        "oldest-dependencies": [wheel, *oldest],
    }
    options = ["--compile-bytecode"] if extra == "ray" else []  # or its start may time out
    yield install(tmp_path / "venv", *options, *requirements[request.param])
    shutil.rmtree(tmp_path / "venv")


@pytest.fixture
def run_example(request, extra, with_extra, clone, shell, monkeypatch):  # noqa: F811
    """Starts what the example needs, and gives a function that runs it from an environment."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    script = shutil.copy(clone / "examples/extras" / SCRIPTS[extra], shell.folder)
    need = request.getfixturevalue

    def runner(*arguments, before=(), **variables):
        return lambda bin: shell.start(*before, bin / "headrace", "run", *arguments, **variables)

    if extra == "ray":
        monkeypatch.setattr(ray, "RAY", str(with_extra / "ray"))
        with running(ray.RayCluster) as cluster:
            cluster.add_node()
            on_head = *cluster.head.entering(), "env", "-C", shell.folder
            yield runner("--ray", cluster.address, script, before=on_head, **cluster.environment)
    elif extra == "kafka":
        yield runner(script, need("broker").address, need("broker").new_topic())
    elif extra == "postgres":
        need("database").run("CREATE TABLE rain (site text PRIMARY KEY, mm int)")
        yield runner(script, need("database").url)
    elif extra == "mysql":
        need("mysql").run("CREATE TABLE rain (site varchar(20) PRIMARY KEY, mm int)")
        yield runner(script, need("mysql").url)
    else:
        yield runner(script, need(extra) if extra in ("hdfs", "s3") else "rain")


@pytest.mark.parametrize("extra", EXTRAS)
def test_the_example_runs_with_its_extra_and_not_without(
    request, extra, run_example, with_extra, without_extras
):
    if extra != "zstd" or sys.version_info < (3, 14):
        assert f"needs the {extra!r} extra" in run_example(without_extras).ends(1).err
    assert sorted(run_example(with_extra).ends().out.splitlines()) == SUMS
    if extra == "postgres":
        rows = request.getfixturevalue("database").run("SELECT * FROM rain ORDER BY site")
        assert rows == [("mill", 9), ("weir", 7)]

"""What a node needs of the script's machine: its modules, its folder and some of its variables."""

import hashlib
import io
import linecache
import os
import site
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from headrace._engine.core import options
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.settings import Settings
from headrace._engine.hosts.script import Script
from headrace._engine.monitor.control import run_folder
from headrace._engine.transport.relay import Send

MAX_BYTES = 64 << 20
_STORAGE_VARIABLES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_*REGION"),
    *("AWS_ENDPOINT_URL*", "AWS_EC2_METADATA_DISABLED", "HADOOP_USER_NAME"),
)

Files = Iterator[tuple[Path, Path]]
"""Each as its place in the archive, and on this machine."""


@dataclass
class ShippedScript(Script):
    """The archive's top level goes on the path, and so does each of `libraries` in it."""

    archive: bytes = b""
    libraries: list[str] = field(default_factory=list)
    folder: str = field(default_factory=os.getcwd)
    variables: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, settings: Settings) -> Self:
        shipped = cls()
        patterns = *_STORAGE_VARIABLES, *settings[options.RAY_ENVIRONMENT]
        shipped.variables = {
            name: value
            for name, value in os.environ.items()
            if any(fnmatchcase(name, pattern) for pattern in patterns)
        }
        added = [*map(Path, settings.python_files)]
        shipped.libraries = [each.name for each in added if zipfile.is_zipfile(each)]
        files = [*_imported(), *(file for each in added for file in _added(each))]
        script = sys.modules["__main__"]
        if main := getattr(script, "__file__", None):
            lines = linecache.getlines(main)
            shipped.cells[main] = sum(map(len, lines)), None, lines, main
            if not getattr(script, "__package__", None):  # or its package has been imported
                files += _siblings(Path(main).resolve().parent)
        shipped.archive = _zipped(dict(reversed(files)))
        return shipped

    def follow(self, send: Send) -> None:
        os.environ.update(self.variables)
        with suppress(OSError):  # the node has no such folder
            os.chdir(self.folder)
        home = Path(run_folder(), f"code-{hashlib.sha256(self.archive).hexdigest()[:12]}")
        if not home.exists():
            with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
                zipfile.ZipFile(io.BytesIO(self.archive)).extractall(f"{scratch}/code")
                with suppress(OSError):  # another worker was quicker
                    os.rename(f"{scratch}/code", home)
        sys.path[:0] = [str(home / each) for each in ("", *self.libraries)]
        super().follow(send)


def _tree(root: Path, top: Path) -> Files:
    for folder, folders, names in os.walk(top):
        folders[:] = [each for each in folders if each != "__pycache__" and each[0] != "."]
        paths = (Path(folder, name) for name in names if name[0] != ".")
        yield from ((path.relative_to(root), path) for path in paths if path.is_file())


def _siblings(folder: Path) -> Files:
    for path in folder.iterdir():
        if path.suffix == ".py" and os.path.isfile(path):
            yield Path(path.name), path
        elif os.path.isfile(path / "__init__.py") and path.name != "headrace":
            yield from _tree(folder, path)


def _added(path: Path) -> Files:
    return _tree(path, path) if path.is_dir() else iter([(Path(path.name), path)])


def _imported() -> Files:
    """What is not installed, as from PYTHONPATH. A part of a package would hide the whole."""
    installed = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    for name, module in sys.modules.copy().items():
        spec = getattr(module, "__spec__", None)
        file = spec and spec.name == name and spec.origin
        is_own = name.partition(".")[0] == "headrace"
        if (
            file
            and file.endswith(".py")
            and os.path.isfile(file)
            and not (is_own or file.startswith(installed))
        ):
            place, path = Path(*name.split(".")), Path(file)
            if path.name == "__init__.py":
                yield from ((place / inner, each) for inner, each in _added(path.parent))
            else:
                yield place.with_suffix(".py"), path


def _zipped(files: dict[Path, Path]) -> bytes:
    sizes = {path: path.stat().st_size for path in files.values()}
    if sum(sizes.values()) > MAX_BYTES:
        raise InvalidJobError(
            f"the job's modules take {sum(sizes.values()) >> 20} MB, and at most "
            f"{MAX_BYTES >> 20} MB go to Ray. The largest is {max(sizes, key=sizes.__getitem__)}. "
            "Move data out of the packages beside the script, or install them on the nodes"
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for place, path in sorted(files.items()):  # with no dates, so that equal code is equal
            archive.writestr(zipfile.ZipInfo(str(place)), path.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def runtime_env(settings: Settings) -> dict[str, object]:
    """Ray installs the requirements on each node."""
    requirements, _, cache = settings[options.REQUIREMENTS].partition("#")
    if not requirements:
        return {}
    try:
        lines = Path(requirements).read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InvalidJobError(f"the requirements cannot be read: {error}") from None
    return {"pip": [*lines, *([f"--find-links {Path(cache).resolve().as_uri()}"] if cache else [])]}

"""What starting any of the servers takes."""

import fcntl
import hashlib
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "headrace-tests"

_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>tests</groupId><artifactId>server</artifactId><version>1</version>
<dependencies>{}</dependencies></project>"""
_DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)


@contextmanager
def cache_folder(name):
    """A folder that outlives the test run, and that one process at a time may fill."""
    folder = CACHE / name
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def java_classpath(*artifacts):
    """Fetch `group:artifact:version` from Maven Central, with what they depend on."""
    pom = _POM.format("".join(_DEPENDENCY.format(*each.split(":")) for each in artifacts))
    with cache_folder(f"java-{hashlib.sha256(pom.encode()).hexdigest()[:12]}") as folder:
        listing = folder / "classpath"
        if not (listing.exists() and all(map(os.path.exists, listing.read_text().split(":")))):
            (folder / "pom.xml").write_text(pom)
            goal = "dependency:build-classpath"
            command = "mvn", "-B", "-q", goal, f"-Dmdep.outputFile={listing}"
            with cache_folder("maven"):  # two at once can damage Maven's own repository
                subprocess.run(command, cwd=folder, check=True)
        return listing.read_text()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]

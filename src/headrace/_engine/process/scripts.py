"""Which script a job comes from. An unnamed job finds its checkpoints by the script's name."""

import os
import re
import sys
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

_RELEASE = re.compile(
    r"""
    (?<=/) (?:releases?|versions?|builds?|deploys?|deployments?) [/_-]? v? \d [^/]* (?=/)
    | (?<=/releases/) [^/]+ (?=/)
    | (?<=/) v\d+ (?=/)
    | (?<=[/_-]) v? \d+ (?:\.\d+)+ (?=/)
    | (?<=[/_-]) (?=[a-f]*\d) [0-9a-f]{12,} (?=/)
    | (?<=/session_) [\d_-]+ (?=/runtime_resources/)
    """,
    re.VERBOSE,
)
"""What differs between the folders of two releases: a version, a time or a commit's hash."""


def script_path() -> str | None:
    """None in a notebook or at a prompt."""
    path = getattr(sys.modules["__main__"], "__file__", None)
    return os.path.abspath(path) if path and not path.startswith("<") else None


def state_home() -> str:
    """headrace's folder in the user's state directory. It is relative if the user has no home."""
    home = os.environ.get("XDG_STATE_HOME", "")
    return f"{home if os.path.isabs(home) else os.path.expanduser('~/.local/state')}/headrace"


def without_release(path: str) -> str:
    return _RELEASE.sub("*", path)


class ScriptIdentity(NamedTuple):
    """The job's log holds it, as a list."""

    host: str
    path: str
    digest: str

    @staticmethod
    def of_this_script() -> "ScriptIdentity | None":
        if (path := script_path()) is None:
            return None
        try:
            digest = blake2b(Path(path).read_bytes(), digest_size=16).hexdigest()
        except OSError:  # it is in an archive
            digest = ""
        return ScriptIdentity(os.uname().nodename, path, digest)

    def succeeds(self, earlier: "ScriptIdentity") -> bool:
        """Whether it is the earlier script, perhaps edited, copied, moved or released anew."""
        paths = self.path, earlier.path
        if len({*map(without_release, paths)}) == 1 or "" != self.digest == earlier.digest:
            return True
        if earlier.host != os.uname().nodename:
            return False
        return not os.path.exists(earlier.path) or len({*map(os.path.realpath, paths)}) == 1

    def ways_on(self, job_name: str) -> str:
        """For a script that meets what another one has left under its job's name."""
        return (
            f'If {self.path} is another job, give it a name of its own, as in env.execute("name"). '
            f"If it is a new version of that job, run it once with -D pipeline.name={job_name}"
        )

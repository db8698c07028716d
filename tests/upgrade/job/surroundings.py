"""What the fixture's job needs of the engine's insides. Unlike job.py, this may change.

Checkpoints hold absolute paths, so the job names its files as `here:///...`, which is wherever it
runs. While a fixture is being written, it is always 1970, and the first commit kills the job.
"""

import os
import signal
import time
from types import SimpleNamespace

from headrace._engine.core.clock import Clock
from headrace._engine.storage.local import LocalStorage
from headrace._engine.storage.uris import SCHEMES

IS_WRITING = "WRITING_FIXTURE" in os.environ


def dawdle(record):
    """Every worker calls this, and so imports this module."""
    if IS_WRITING:
        time.sleep(0.02)
    return record


def _local(argument):
    return argument.replace("here://", os.getcwd()) if isinstance(argument, str) else argument


class _WorkingFolder:
    def __getattr__(self, name):
        if name == "rename" and IS_WRITING:
            os.killpg(0, signal.SIGKILL)
        return lambda *arguments: getattr(LocalStorage(), name)(*map(_local, arguments))


SCHEMES["here"] = _WorkingFolder
if IS_WRITING:
    Clock.now_ms = lambda self: 0
    os.uname = lambda: SimpleNamespace(nodename="example")

"""Servers that last for a `with` block, for fixtures and benchmarks."""

import tempfile
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def running(server_class, *arguments):
    with tempfile.TemporaryDirectory(prefix="headrace-server-", dir="/tmp") as folder:
        server = server_class(Path(folder), *arguments)
        try:
            server.start()
            yield server
        finally:
            server.stop()

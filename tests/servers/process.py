"""A storage server's process, which can be taken away and brought back with its data."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

_START_SECONDS = 240


class StorageServer:
    """A subclass has `root`, a URI, and `_command()`, `_environment()` and `_is_ready()`."""

    def __init__(self, folder):
        self.folder = folder
        self._process = None

    def new_folder(self):
        return f"{self.root}/{os.urandom(6).hex()}"

    def start(self):
        log = self.folder / "server.log"
        with open(log, "ab") as output:
            self._process = subprocess.Popen(
                self._command(),
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], "HOME": str(self.folder), **self._environment()},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"the server did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.05)

    def stop(self):
        """By SIGKILL."""
        self._process.kill()
        self._process.communicate()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Connections are accepted, and nothing is answered until afterwards."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

"""Running a script or the command as a user would, in a process group of its own."""

import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from support.jobs import PATIENCE, wait_until

HEADRACE = sys.executable, "-m", "headrace"


class Process:
    """Workers inherit its pipes, so those close only once no process of the job is left."""

    def __init__(self, command, folder, environment):
        self.popen = subprocess.Popen(
            [*map(str, command)],
            cwd=folder,
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.pid = self.popen.pid
        self._lines = {self.popen.stdout: [], self.popen.stderr: []}
        self._readers = [threading.Thread(target=self._read, args=[each]) for each in self._lines]
        for reader in self._readers:
            reader.start()

    def _read(self, pipe):
        with pipe:
            for line in pipe:
                self._lines[pipe].append(line)

    @property
    def out(self):
        return "".join(self._lines[self.popen.stdout])

    @property
    def err(self):
        return "".join(self._lines[self.popen.stderr])

    @property
    def is_gone(self):
        return not any(reader.is_alive() for reader in self._readers)

    def until(self, condition):
        """Wait for something that must happen before the job ends."""

        def check():
            was_gone, value = self.is_gone, condition()
            assert value or not was_gone, "the job has ended"
            return value

        try:
            return wait_until(check)
        except AssertionError as error:
            error.add_note(f"Standard error:\n{self.err}")
            raise

    def says(self, pattern):
        return self.until(lambda: re.search(pattern, self.err))

    def signal_all(self, number):
        """As a terminal does, to the workers too."""
        os.killpg(self.pid, number)

    def ends(self, status=0, seconds=None):
        for reader in self._readers:
            reader.join(seconds or PATIENCE.seconds)
            assert not reader.is_alive(), f"a process is left:\n{self.err}"
        assert self.popen.wait() == status, self.err
        return self

    def kill(self):
        self.signal_all(signal.SIGKILL)
        return self.ends(-signal.SIGKILL)


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def start(self, *command, **environment):
        self._started.append(Process(command, self.folder, environment))
        return self._started[-1]

    def headrace(self, *arguments, **environment):
        return self.start(*HEADRACE, *arguments, **environment)

    def python(self, *arguments, **environment):
        return self.start(sys.executable, *arguments, **environment)

    def close(self):
        for process in self._started:
            if not process.is_gone:
                with suppress(ProcessLookupError):
                    process.signal_all(signal.SIGKILL)
            process.popen.wait()


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    yield shell
    shell.close()

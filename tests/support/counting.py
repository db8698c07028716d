"""A test's side of counting_job.py: starting it, steering it and checking its output."""

import json
from collections import Counter
from contextlib import suppress

import pytest

from headrace._engine.checkpoint.ownership import OwnershipLog
from headrace._engine.storage.uris import storage_for
from support import counting_job
from support.counting_job import KEYS, RECORDS, WINDOW
from support.jobs import committed_files, committed_lines, new_env


def last_log_entry(job_folder):
    """Read as docs/checkpoint-format.md describes it."""
    while True:
        entries = sorted(job_folder.glob("log/[0-9]*.json"))
        with suppress(FileNotFoundError):
            return json.loads(entries[-1].read_text())["content"] if entries else {}


def unbroken_sums():
    sums = Counter()
    for number in range(RECORDS):
        sums[number % KEYS, number // WINDOW] += number
    return sorted(sums.values())


class Counting:
    def __init__(self, shell):
        self.folder = shell.folder
        self.checkpoints = self.folder / "checkpoints" / "counting"
        self.settings = {
            "execution.checkpointing.dir": self.checkpoints.parent,
            "execution.checkpointing.interval": "50 ms",
            "restart-strategy.exponential-delay.initial-backoff": "10 ms",
        }
        self._shell = shell
        self._published = {}

    def keep_checkpoints_in(self, directory):
        """Any URI. Those methods that look into `checkpoints` as a path then no longer work."""
        self.settings["execution.checkpointing.dir"] = directory

    def stored(self, folder=""):
        """The names in the job's checkpoint folder, or in one inside it."""
        path = f"{self.settings['execution.checkpointing.dir']}/counting/{folder}".rstrip("/")
        return [entry.name for entry in storage_for(path).list(path)]

    def run(self, *options, parallelism=1, backpressure=False):
        settings = {**self.settings, "parallelism.default": parallelism}
        keys = [f"-D{key}={value}" for key, value in settings.items()]
        script = [counting_job.__file__, *["--backpressure"] * backpressure]
        return self._shell.headrace("run", *keys, *options, *script)

    def env(self, settings=None, parallelism=1):
        """The same job, to run in the test's process under the name `counting`."""
        env = new_env({**self.settings, **(settings or {})}, parallelism)
        return counting_job.build(env, self.folder)

    def order(self, what):
        """`finish`, or a fault."""
        (self.folder / what).touch()

    def worker_pid(self, subtask):
        return int((self.folder / f"pid-{subtask}").read_text())

    def checkpoint_id(self):
        directory = self.settings["execution.checkpointing.dir"]
        if "://" not in str(directory):
            return last_log_entry(self.checkpoints).get("last_checkpoint_id", 0)
        last = OwnershipLog(storage_for(directory), f"{directory}/counting").read_last()
        return last.last_checkpoint_id if last else 0

    def checkpoint_folders(self):
        return sorted(self.checkpoints.glob("chk-*"), key=lambda each: int(each.name.split("-")[1]))

    def counts(self):
        return [tuple(map(int, line.split())) for line in self._lines("counts")]

    def sums(self):
        return sorted(map(int, self._lines("sums")))

    def _lines(self, sink):
        return committed_lines(self.folder / "out" / sink)

    def advances(self):
        """A condition: new checkpoints have completed, and have committed more output."""
        checkpoint_id, files = self.checkpoint_id(), self._count_files()
        return lambda: self.checkpoint_id() > checkpoint_id + 1 and self._count_files() > files

    def _count_files(self):
        return len(list(self.folder.glob("out/counts/*/part-*")))

    def check_so_far(self):
        """Nothing is doubled, and nothing that an earlier check saw is taken back."""
        published = committed_files(self.folder / "out")
        assert self._published.items() <= published.items()
        self._published = published
        counts = self.counts()
        assert len({number for number, _ in counts}) == len(counts)
        assert len({(number % KEYS, count) for number, count in counts}) == len(counts)

    def check_complete(self):
        self.check_so_far()
        counts = self.counts()
        assert sorted(number for number, _ in counts) == list(range(RECORDS))
        assert {(n % KEYS, count) for n, count in counts} == {
            (n % KEYS, n // KEYS + 1) for n in range(RECORDS)
        }
        assert self.sums() == unbroken_sums()

    def finish(self, *options, parallelism=1):
        """Run to the end of the input, and compare the output with an unbroken run's."""
        self.order("finish")
        process = self.run(*options, parallelism=parallelism).ends()
        self.check_complete()
        return process


@pytest.fixture
def counting(shell):
    return Counting(shell)

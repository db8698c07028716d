"""Whole jobs with their input, output and checkpoints on a server."""

import gzip
import io
import os
import random
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from headrace._engine.checkpoint.ownership import OwnershipLog
from headrace._engine.storage import keys
from headrace._engine.storage.base import ObjectStorage
from headrace._engine.storage.uris import storage_for
from support.jobs import IMPATIENT_CLIENTS, wait_until

RECORDS = 30_000
KEYS = 13
IMPATIENT = IMPATIENT_CLIENTS | {"execution.checkpointing.lease-duration": "2 s"}


def paths_under(folder):
    for entry in storage_for(folder).list(folder):
        path = f"{folder}/{entry.name}"
        yield from paths_under(path) if entry.is_folder else [path]


def is_hidden(path):
    return path.rpartition("/")[2].startswith(".")


class Counting:
    """`data` holds the input and the output, and `home` the checkpoints."""

    def __init__(self, shell, data, home):
        self.input, self.output = f"{data}/in", f"{data}/out"
        self.checkpoints = f"{home}/checkpoints/counting"
        self.settings = {
            "execution.checkpointing.dir": f"{home}/checkpoints",
            "execution.checkpointing.interval": "100 ms",
            "restart-strategy.exponential-delay.initial-backoff": "100 ms",
            "restart-strategy.exponential-delay.max-backoff": "1 s",
        }
        self._shell = shell
        self._published = {}
        for number in range(3):
            text = "".join(f"{n}\n" for n in range(number, RECORDS, 3)).encode()
            name, text = ("deep/0.gz", gzip.compress(text)) if number == 0 else (number, text)
            storage_for(data).write_durably(f"{self.input}/{name}", io.BytesIO(text), len(text))

    def run(self, *options, parallelism=1, **environment):
        settings = {**self.settings, "parallelism.default": parallelism}
        defines = [f"-D{key}={value}" for key, value in settings.items()]
        script = Path(__file__).with_name("counting_files.py"), self.input, self.output
        return self._shell.headrace("run", *defines, *options, *script, **environment)

    def checkpoint_id(self):
        last = OwnershipLog(storage_for(self.checkpoints), self.checkpoints).read_last()
        return last.last_checkpoint_id if last else 0

    def advance(self, job):
        """Wait until new checkpoints have completed, and have published more."""

        def progress():
            time.sleep(0.1)
            prompt = paths_under(f"{self.output}/prompt")
            return self.checkpoint_id(), sum(not is_hidden(path) for path in prompt)

        before = progress()
        job.until(lambda: all(now > then + 1 for now, then in zip(progress(), before, strict=True)))
        return job

    def counts(self, sink):
        found = []
        for path, data in self._published.items():
            if path.startswith(f"{self.output}/{sink}/"):
                text = gzip.decompress(data) if path.endswith(".gz") else data
                found += [tuple(map(int, line.split())) for line in text.splitlines()]
        return found

    def check_so_far(self):
        """Nothing is doubled, and nothing that an earlier check saw is taken back."""
        paths = [path for path in paths_under(self.output) if not is_hidden(path)]
        published = {path: storage_for(path).read_bytes(path) for path in paths}
        assert self._published.items() <= published.items()
        self._published = published
        for sink in ("prompt", "packed"):
            counts = self.counts(sink)
            assert len({number for number, _ in counts}) == len(counts)
            assert len({(number % KEYS, count) for number, count in counts}) == len(counts)

    def finish(self, job):
        """Let the job reach the end of its input, and compare with an unbroken run."""
        (self._shell.folder / "finish").touch()
        job.ends()
        self.check_so_far()
        counts = self.counts("prompt")
        assert sorted(number for number, _ in counts) == list(range(RECORDS))
        assert {(n % KEYS, count) for n, count in counts} == {
            (n % KEYS, n // KEYS + 1) for n in range(RECORDS)
        }
        assert sorted(self.counts("packed")) == sorted(counts)
        return job

    def leftovers(self):
        found = [path for path in paths_under(self.output) if path.endswith(".inprogress")]
        if isinstance(storage := storage_for(self.output), ObjectStorage):
            found += open_uploads(storage, self.output)
        return found + [path for path in paths_under(self.checkpoints) if "/chk-" in path]


def open_uploads(storage, folder):
    """MinIO lists uploads from a cache, and a request that a kill cuts off leaves that stale."""
    bucket, key = storage._locate(folder)
    for found, upload_id in bucket.uploads_under(f"{key}/"):
        with suppress(FileNotFoundError):
            bucket.call("list_parts", found, UploadId=upload_id)
            yield found


@pytest.fixture
def counting(shell, remote):
    return Counting(shell, remote, remote)


@pytest.fixture
def elsewhere(tmp_path):
    """The environment of another machine, as far as a lease can tell."""
    (tmp_path / "elsewhere").mkdir()
    return {"TMPDIR": str(tmp_path / "elsewhere")}


def test_kills_and_rescaling_lose_double_and_leave_nothing(counting):
    rng = random.Random(5)
    for kill, parallelism in enumerate([2, 1, 3, 1, 1]):
        job = counting.run(parallelism=parallelism)
        if kill == 3:  # in the middle of the restore
            job.says("resuming")
        else:
            counting.advance(job)
        time.sleep(rng.uniform(0, 0.3))
        job.kill()
        counting.check_so_far()
    assert counting.counts("packed")

    last = counting.checkpoint_id()
    [line] = counting.finish(counting.run(parallelism=2)).err.splitlines()
    assert line.startswith(f"headrace: resuming 'counting' from checkpoint {last} (")
    assert counting.leftovers() == []


def test_a_savepoint_moves_a_job_from_the_disk_to_the_server(shell, remote):
    counting = Counting(shell, remote, str(shell.folder))
    job = counting.advance(counting.run())
    shell.headrace("savepoint", "counting", f"{remote}/saved").ends()
    stop = shell.headrace("stop", "counting", f"{remote}/saved").ends()
    job.ends()
    counting.check_so_far()
    assert len(storage_for(remote).list(f"{remote}/saved")) == 2

    savepoint = re.search(rf"{remote}/saved/\S+", stop.out)[0]
    counting.settings["execution.checkpointing.dir"] = f"{remote}/checkpoints"
    job = counting.finish(counting.run("--from", savepoint, parallelism=2))
    assert f"starting 'counting' from {savepoint}" in job.err


def test_a_live_owner_is_refused_and_a_silent_one_is_replaced(counting, elsewhere):
    counting.settings["execution.checkpointing.lease-duration"] = "4 s"
    first = counting.advance(counting.run())
    for environment in ({}, elsewhere):
        refusal = counting.run(**environment).ends(1).err
        assert f"already running: process {first.pid} on" in refusal
        assert ("waiting up to 4 s" in refusal) == bool(environment)

    os.kill(first.pid, signal.SIGSTOP)
    second = counting.run(**elsewhere)
    second.says("resuming")
    counting.advance(second)
    os.kill(first.pid, signal.SIGCONT)
    assert f"process {second.pid} on" in first.ends(1).err
    assert "has taken over" in first.err
    counting.finish(second)


def test_checkpoints_fail_by_name_while_the_server_is_away_and_the_job_goes_on(
    shell, remote, server
):
    counting = Counting(shell, str(shell.folder), remote)
    counting.settings |= {
        **IMPATIENT,
        "execution.checkpointing.tolerable-failed-checkpoints": 10**6,
    }
    job = counting.advance(counting.run())
    for outage in (server.frozen, server.stopped):
        said = len(job.err)
        with outage():
            failure = rf"checkpoint \d+ in {counting.checkpoints} failed: .*{remote}"
            job.until(lambda: re.search(failure, job.err[said:]))  # noqa: B023
        counting.advance(job)
    assert "restarting" not in counting.finish(job).err
    assert counting.leftovers() == []


def test_a_job_that_has_everything_on_the_server_restarts_until_it_is_back(counting, server):
    job = counting.advance(counting.run(parallelism=2))
    with server.stopped():
        job.until(lambda: job.err.count("restarting in") >= 3)
    counting.advance(job)
    counting.finish(job)
    assert counting.leftovers() == []


def test_calls_in_a_row_wait_for_a_silent_server_only_once(remote, server):
    keys.configure({key: str(value) for key, value in IMPATIENT.items()})
    storage = storage_for(remote)
    with server.frozen():
        with pytest.raises(TimeoutError, match=remote):
            storage.delete(remote)
        with pytest.raises(TimeoutError, match="has just failed to answer"):
            storage.delete(remote)


def test_a_job_can_be_interrupted_while_the_server_is_silent(counting, server):
    counting.settings |= IMPATIENT
    job = counting.advance(counting.run())
    with server.frozen():
        os.kill(job.pid, signal.SIGTERM)
        wait_until(lambda: job.is_gone)
    counting.finish(counting.run())

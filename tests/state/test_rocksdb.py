"""RocksDB's files, in checkpoints and on the worker's disk, and what it refuses."""

import json
import random
import threading

import pytest

from headrace._engine.state.disk import encoding
from headrace.common import Types, WatermarkStrategy
from headrace.datastream import state
from headrace.errors import JobExecutionError, RestoreError
from support.jobs import collect, new_env, wait_until
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger, Stateful

ANY = Types.PICKLED_BYTE_ARRAY()
KEYS = 1000


def replace(held, key, ctx):
    yield held.value() is not None
    held.update(random.randbytes(1000))


class Job:
    """Writes every key, and then goes round a hundredth of them."""

    def __init__(self, folder, start, **settings):
        self.folder = folder / "checkpoints" / "job"
        self.feed = Feed(folder / "in", [*range(KEYS), *list(range(10)) * 100])
        self.ledger = Ledger(folder / "out")
        self.settings = {
            **QUICK_CHECKPOINTS,
            "state.backend.type": "rocksdb",
            "state.backend.rocksdb.localdir": folder / "local",
            "state.checkpoints.dir": self.folder.parent,
            "execution.checkpointing.externalized-checkpoint-retention": "retain-on-cancellation",
            **settings,
        }
        self._start = start

    def start(self, parallelism=1):
        env = new_env(self.settings)
        keys = env.from_source(self.feed, WatermarkStrategy.no_watermarks(), "keys").key_by(int)
        function = Stateful(state.ValueStateDescriptor("value", ANY), replace)
        keys.process(function).set_parallelism(parallelism).sink_to(self.ledger)
        self.client = self._start(env)

    def commit(self, count):
        self.feed.release(count)
        self.ledger.wait_for(lambda results: len(results) == count, self.client)

    def run(self, *counts, parallelism=1):
        """The size of each file that a retained checkpoint names, after these many records."""
        self.start(parallelism)
        for count in counts:
            self.commit(count)
        self.client.cancel().result()
        assert self.ledger.records() == [False] * KEYS + [True] * (counts[-1] - KEYS)
        paths = self.folder.glob("chk-*/_metadata")
        files = [json.loads(path.read_text())["content"]["files"] for path in paths]
        return {name: size for each in files for name, (size, _) in each.items()}

    def shared(self):
        return {f"../shared/{path.name}" for path in self.folder.glob("shared/*")}


@pytest.mark.parametrize("retained", [1, 3])
def test_incremental_checkpoints_upload_the_changes_and_keep_only_named_files(
    tmp_path, start, retained
):
    settings = {"state.backend.incremental": True, "state.checkpoints.num-retained": retained}
    job = Job(tmp_path, start, **settings)
    first = job.run(KEYS)
    second = job.run(KEYS + 10)
    assert sum(first.values()) > 1000 * KEYS
    assert 10_000 < sum(size for name, size in second.items() if name not in first) < 50_000

    # Enough small files for a compaction, which replaces them.
    job.run(*range(KEYS + 20, KEYS + 100, 10))
    last = job.run(KEYS + 100, KEYS + 110, parallelism=2)
    named = {name for name in last if name.startswith("../")}
    newest = max(int(path.name.split("-")[1]) for path in job.folder.glob("chk-*"))
    assert {name for name in job.shared() if int(name[10:].split("-")[0]) <= newest} == named
    assert {name for name in second if name.endswith(".sst")} - named

    job.start()
    job.feed.end()
    job.client.get_job_execution_result().result()
    assert job.ledger.records() == [False] * KEYS + [True] * 1000
    assert job.shared() == set()
    assert list((tmp_path / "local").iterdir()) == []


def test_a_full_checkpoint_shares_nothing(tmp_path, start):
    job = Job(tmp_path, start)
    job.run(KEYS)
    assert sum(job.run(KEYS + 10).values()) > 1000 * KEYS
    assert job.shared() == set()


def test_a_damaged_shared_file_stops_the_start_by_name(tmp_path, start):
    job = Job(tmp_path, start, **{"state.backend.incremental": True})
    name = max((sizes := job.run(KEYS)), key=sizes.get).removeprefix("../")
    (job.folder / name).write_bytes(bytes(sizes[f"../{name}"]))
    with pytest.raises(RestoreError, match=f"{name} is damaged"):
        job.start()


def test_folders_that_a_kill_left_are_removed_but_not_those_in_use(tmp_path, start):
    left = tmp_path / "local" / "headrace-rocksdb-left"
    left.mkdir(parents=True)
    (left / "locked").touch()
    job = Job(tmp_path, start)
    job.start()
    [in_use] = wait_until(lambda: not left.exists() and list(left.parent.iterdir()))
    settings = {key: value for key, value in job.settings.items() if key.startswith("state.back")}
    assert collect(new_env(settings).from_collection([(1, 1)]).key_by(min).sum(1)) == [(1, 1)]
    assert list(left.parent.iterdir()) == [in_use]
    job.commit(KEYS)


def run_once(descriptor, write):
    keyed = new_env({"state.backend": "rocksdb"}).from_collection(["weir"]).key_by(str)
    return collect(keyed.process(Stateful(descriptor, write)).name("writer"))


@pytest.mark.parametrize(
    ("descriptor", "write"),
    [
        (state.ValueStateDescriptor("large", ANY), lambda held, value: held.update(value)),
        (state.ValueStateDescriptor("large", ANY), lambda held, value: held.update([value])),
        (state.ListStateDescriptor("large", ANY), lambda held, value: held.add(value)),
        (state.MapStateDescriptor("large", ANY, ANY), lambda held, value: held.put(1, value)),
    ],
)
def test_a_value_past_the_limit_is_refused(monkeypatch, descriptor, write):
    monkeypatch.setattr(encoding, "MAX_BYTES", 500_000)
    message = r"'writer'.*'large' cannot take 500,0\d\d bytes under the key 'weir'"
    with pytest.raises(JobExecutionError, match=message):
        run_once(descriptor, lambda held, *_: write(held, bytes(500_001)))


def test_the_real_limit_is_two_gigabytes():
    descriptor = state.ValueStateDescriptor("large", ANY)
    with pytest.raises(JobExecutionError, match=r"2,147,483,649 bytes.*at most 2,147,483,648"):
        run_once(descriptor, lambda held, *_: held.update(bytes(2**31 + 1)))  # never touched


def test_a_value_that_cannot_be_pickled_is_named():
    descriptor = state.ValueStateDescriptor("guard", ANY)
    with pytest.raises(JobExecutionError, match=r"'writer'.*'guard' holds a lock"):
        run_once(descriptor, lambda held, *_: held.update(threading.Lock()))

"""While bulk I/O hangs, the supervisor goes on with checkpoints and requests."""

import errno
import threading

import pytest

from headrace._engine.storage.local import LocalStorage
from headrace.common import WatermarkStrategy
from headrace.errors import CheckpointError
from support.jobs import wait_until
from support.ticking import Ticks

INTERVAL = {"execution.checkpointing.interval": 10}

_is_listing, _may_list = threading.Event(), threading.Event()


def more_checkpoints_complete(ticking):
    ticking.wait_for("complete", len(ticking.events("complete")) + 3)


@pytest.fixture
def copying(ticking, disk, tmp_path):
    """A job, and a request for a savepoint whose copy hangs."""
    client = ticking.start(ticking.env(INTERVAL))
    is_held, interfere = threading.Event(), disk.interfere
    disk.interfere = lambda path: ("/savepoint-" in path and is_held.set()) or interfere(path)
    disk.hold("/savepoint-")
    savepoint = client.trigger_savepoint(str(tmp_path / "saved"))
    wait_until(is_held.is_set)
    return client, savepoint


def test_checkpoints_complete_while_a_savepoint_is_copied(ticking, disk, copying):
    client, savepoint = copying
    more_checkpoints_complete(ticking)
    assert not savepoint.done()
    disk.mend()
    path = savepoint.result()

    client.cancel().result()
    ticking.start(ticking.env({**INTERVAL, "execution.state-recovery.path": path}))
    more_checkpoints_complete(ticking)


def test_a_cancel_does_not_wait_for_the_copy(disk, copying, tmp_path):
    client, savepoint = copying
    client.cancel().result()
    with pytest.raises(CheckpointError, match="the job was cancelled"):
        savepoint.result()


def test_a_stop_waits_for_an_earlier_copy(ticking, disk, copying, tmp_path):
    client, savepoint = copying
    stop = client.stop_with_savepoint(False, str(tmp_path / "saved"))
    disk.mend()
    assert {savepoint.result(), stop.result()} == {*map(str, (tmp_path / "saved").iterdir())}


def test_a_copy_that_fails_leaves_nothing(ticking, disk, tmp_path):
    client = ticking.start(ticking.env())
    ticking.wait_for("open")
    disk.fail("/_metadata", errno.ENOSPC)
    with pytest.raises(CheckpointError, match="No space left"):
        client.trigger_savepoint(str(tmp_path / "saved")).result()
    assert list((tmp_path / "saved").iterdir()) == []


def test_checkpoints_complete_while_old_ones_are_deleted(ticking, monkeypatch):
    may_delete, delete = threading.Event(), LocalStorage.delete

    def slowly(storage, path):
        if path.rpartition("/")[2].startswith("chk-"):
            may_delete.wait()
        delete(storage, path)

    monkeypatch.setattr(LocalStorage, "delete", slowly)
    client = ticking.start(ticking.env(INTERVAL))
    try:
        ticking.wait_for("complete", 5)
        assert len(list(ticking.checkpoints.glob("chk-*"))) >= 5
    finally:
        may_delete.set()
    more_checkpoints_complete(ticking)
    client.cancel().result()
    assert len(list(ticking.checkpoints.glob("chk-*/_metadata"))) == 1


class SlowToList(Ticks):
    listings = 0

    def get_discovery_interval(self):
        return 1

    def list_splits(self, parallelism):
        self.listings += 1
        if self.listings > 1:
            _is_listing.set()
            _may_list.wait()
        return ["0"]


@pytest.mark.parametrize("fails", [False, True], ids=["running", "restarting"])
def test_a_listing_that_hangs_holds_up_neither_checkpoints_nor_a_cancel(ticking, fails):
    _is_listing.clear()
    _may_list.clear()
    env = ticking.env({**INTERVAL, "restart-strategy.exponential-delay.initial-backoff": 1})
    env.from_source(SlowToList(), WatermarkStrategy.no_watermarks(), "slow")
    client = ticking.start(env)
    try:
        wait_until(_is_listing.is_set)
        more_checkpoints_complete(ticking)
        if fails:
            ticking.raise_once()
            wait_until(lambda: client.get_job_status().result().name == "RESTARTING")
        client.cancel().result()
    finally:
        _may_list.set()
    assert len(ticking.events("open")) == 1

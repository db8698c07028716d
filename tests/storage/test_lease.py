"""The lease's rules, on the local disk."""

import json
import tempfile
import time
from pathlib import Path

import pytest

from headrace._engine.checkpoint.ownership import LogEntry, OwnershipLog
from headrace._engine.storage.lease import LeasedStorage
from headrace._engine.storage.local import LocalStorage
from support.jobs import wait_until


class Leased(LeasedStorage, LocalStorage):
    is_away = False

    def __init__(self, duration="500 ms"):
        super().__init__({"execution.checkpointing.lease-duration": duration})

    def list(self, path):
        if self.is_away:
            self.was_missed = True
            raise ConnectionError
        return super().list(path)


@pytest.fixture
def lock(tmp_path, monkeypatch):
    (tmp_path / "machine").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "machine"))
    return str(tmp_path / "lock")


def leave_claim(lock, text):
    Path(lock).mkdir()
    Path(lock, "0000000007").write_text(text)


def claim(seconds):
    return json.dumps({"holder": "the dead one", "token": 255, "seconds": seconds})


def last_number(lock):
    return max(path.name for path in Path(lock).iterdir())


def test_a_silent_holder_elsewhere_gets_the_time_that_it_asked_for(lock, diagnostics):
    leave_claim(lock, claim(0.7))
    start = time.monotonic()
    release = Leased().try_lock(lock, "us")
    assert time.monotonic() - start >= 0.7
    assert "whether the dead one still renews" in diagnostics.text
    assert Leased().lock_holder(lock) == "us"
    release()


def test_a_holder_that_died_on_this_machine_is_not_waited_for(lock, tmp_path):
    leave_claim(lock, claim(3600))
    (tmp_path / "machine/headrace-lease-ff").touch()
    Leased("1 min").try_lock(lock, "us")()
    assert [path.name for path in tmp_path.rglob("*")] == ["machine"]


def test_a_damaged_claim_locks_nobody_out(lock):
    leave_claim(lock, '{"hold')
    release = Leased().try_lock(lock, "us")
    assert Leased().lock_holder(lock) == "us"
    release()


def test_renewals_go_on_after_an_outage(lock):
    storage = Leased()
    release = storage.try_lock(lock, "us")
    storage.is_away = True
    wait_until(lambda: hasattr(storage, "was_missed"))
    before, storage.is_away = last_number(lock), False
    wait_until(lambda: last_number(lock) > before)
    release()


def test_a_holder_that_lost_the_lease_leaves_it_alone(lock):
    release = Leased("1 h").try_lock(lock, "us")
    Path(lock, "0000000002").write_text(claim(1))
    release()
    assert Leased().lock_holder(lock) == "the dead one"


def test_a_server_that_ignores_conditions_is_refused(lock):
    class Careless(Leased):
        def publish_if_absent(self, path, data):
            self.delete(path)
            return super().publish_if_absent(path, data)

    with pytest.raises(OSError, match="ignores conditional writes"):
        Careless().try_lock(lock, "us")


def test_an_owners_own_late_entry_does_not_pass_for_a_rivals(tmp_path):
    class Slow(LocalStorage):
        times_out, late = False, None

        def publish_if_absent(self, path, data):
            if self.times_out:
                self.times_out, self.late = False, (path, data)
                raise TimeoutError
            if late := self.late:
                self.late = None
                super().publish_if_absent(*late)
            return super().publish_if_absent(path, data)

    storage = Slow()
    log = OwnershipLog(storage, str(tmp_path))
    log.claim(LogEntry)
    storage.times_out = True
    with pytest.raises(TimeoutError):
        log.append(LogEntry(last_checkpoint_id=1))
    log.append(LogEntry(last_checkpoint_id=2))
    assert log.read_last().last_checkpoint_id == 2

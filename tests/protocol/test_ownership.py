from dataclasses import replace

import pytest

from headrace._engine.checkpoint.ownership import LogEntry, OwnershipLog
from headrace._engine.core.errors import OwnershipError
from headrace._engine.storage.uris import storage_for


def claim(folder, holder):
    log = OwnershipLog(storage_for(str(folder)), str(folder))
    return log, log.claim(lambda: replace(log.read_last() or LogEntry(), holder=holder))


def last_entry(folder):
    return OwnershipLog(storage_for(str(folder)), str(folder)).read_last()


@pytest.mark.parametrize("appends", [0, 1, 5], ids=lambda n: f"{n} entries later")
def test_a_new_owner_fences_the_old_one_even_once_its_number_is_pruned(tmp_path, appends):
    old_log, old_entry = claim(tmp_path, "the first")
    new_log, new_entry = claim(tmp_path, "the second")
    for _ in range(appends):
        new_log.append(new_entry)
    with pytest.raises(OwnershipError, match="the second has taken over"):
        old_log.append(replace(old_entry, checkpoints=["chk-9"]))
    assert last_entry(tmp_path) == new_entry


def test_a_new_owner_inherits_the_checkpoints(tmp_path):
    log, entry = claim(tmp_path, "the first")
    log.append(replace(entry, checkpoints=["chk-1"]))
    _, inherited = claim(tmp_path, "the second")
    assert inherited.checkpoints == ["chk-1"] and inherited.owner > entry.owner


def test_an_entry_whose_outcome_was_unknown_is_not_taken_for_a_rival(tmp_path, monkeypatch):
    log, entry = claim(tmp_path, "the first")
    storage = type(storage_for(str(tmp_path)))
    publish = storage.publish_if_absent

    def publish_then_fail(*arguments):
        publish(*arguments)
        raise OSError("the answer was lost")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="answer was lost"):
        patch.setattr(storage, "publish_if_absent", publish_then_fail)
        log.append(replace(entry, checkpoints=["chk-1"]))
    log.append(replace(entry, checkpoints=["chk-2"]))
    assert last_entry(tmp_path).checkpoints == ["chk-2"]

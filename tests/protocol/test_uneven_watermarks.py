"""Idleness can leave an operator's subtasks at different watermarks when a barrier passes."""

from pathlib import Path

import pytest

from headrace._engine.checkpoint.metadata import METADATA_FILE, Metadata
from headrace._engine.state.key_groups import DEFAULT_KEY_GROUPS, groups_by_slot, owner_of, slot_of
from headrace.common import Time
from headrace.datastream.window import TumblingEventTimeWindows
from support.jobs import new_env
from support.scripted import (
    QUICK_CHECKPOINTS,
    Feed,
    Ledger,
    Listed,
    after_each_record,
    first_field,
)

KEYS = range(12)


def start(folder, parallelism, settings):
    env = new_env({**QUICK_CHECKPOINTS, **settings}, parallelism)
    feed = Feed(folder / "feed", [(key, 5) for key in KEYS])
    records = env.from_source(feed, after_each_record(), "feed").set_parallelism(1)
    windows = records.key_by(first_field).window(TumblingEventTimeWindows.of(Time.milliseconds(10)))
    windows.allowed_lateness(100).process(Listed()).uid("window").sink_to(Ledger(folder / "out"))
    records.sink_to(Ledger(folder / "read"))
    return feed, env.execute_async()


def put_second_subtask_ahead(savepoint):
    path = Path(savepoint, METADATA_FILE)
    metadata = Metadata.decode(path.read_bytes(), str(path))
    (window,) = (each for each in metadata.operators.values() if each.kind == "aligned window")
    window.subtasks[1].watermark = 50
    path.write_bytes(metadata.encode())


def former_owner(key):
    return owner_of(groups_by_slot(DEFAULT_KEY_GROUPS)[slot_of(key)], 2, DEFAULT_KEY_GROUPS)


@pytest.mark.parametrize("parallelism", [1, 2, 3])
def test_a_window_fires_for_just_the_keys_that_were_behind(tmp_path, parallelism):
    feed, job = start(tmp_path, 2, {})
    feed.release(len(KEYS))
    Ledger(tmp_path / "read").wait_for(lambda records: len(records) == len(KEYS), job)
    savepoint = job.stop_with_savepoint(False, str(tmp_path)).result()
    put_second_subtask_ahead(savepoint)

    feed.end()
    _, job = start(tmp_path, parallelism, {"execution.state-recovery.path": savepoint})
    job.get_job_execution_result().result()

    behind = [(key, 0, 10, [5]) for key in KEYS if former_owner(key) == 0]
    assert 0 < len(behind) < len(KEYS)
    assert sorted(Ledger(tmp_path / "out").records()) == behind

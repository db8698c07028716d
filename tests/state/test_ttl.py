"""State with a time to live of 100 ms, on a clock that the records set."""

import json
import math
import random
import weakref
from contextlib import suppress

import pytest

from headrace.common import Time, Types, WatermarkStrategy
from headrace.datastream import state
from support.backends import on
from support.controls import set_clock
from support.jobs import collect, new_env, wait_until
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger, Stateful, first_field, saved_size
from support.stateful_cases import Numbers

pytestmark = pytest.mark.usefixtures("manual_clock")

ANY = Types.PICKLED_BYTE_ARRAY()


class Latest(Numbers):
    def add(self, value, accumulator):
        return value

    def get_result(self, accumulator):
        return accumulator


# How to declare each kind, write a value to it, and read that value or None.
KINDS = {
    "value": (
        lambda: state.ValueStateDescriptor("s", ANY),
        lambda held, value: held.update(value),
        lambda held: held.value(),
    ),
    "list": (
        lambda: state.ListStateDescriptor("s", ANY),
        lambda held, value: held.update([value]),
        lambda held: next(iter(held.get()), None),
    ),
    "map": (
        lambda: state.MapStateDescriptor("s", ANY, ANY),
        lambda held, value: held.put("entry", value),
        lambda held: held.get("entry"),
    ),
    "reducing": (
        lambda: state.ReducingStateDescriptor("s", lambda old, new: new, ANY),
        lambda held, value: held.add(value),
        lambda held: held.get(),
    ),
    "aggregating": (
        lambda: state.AggregatingStateDescriptor("s", Latest(), ANY),
        lambda held, value: held.add(value),
        lambda held: held.get(),
    ),
}


def ttl():
    return state.StateTtlConfig.new_builder(Time.milliseconds(100))


def function(kind, builder):
    """Each record is `(key, time, a value to write or None to read)`."""
    declare, write, read = KINDS[kind]
    descriptor = declare()
    if builder:
        descriptor.enable_time_to_live(builder.build())

    def on_record(held, record, ctx):
        set_clock(record[1])
        yield read(held) if record[2] is None else write(held, record[2])

    return Stateful(descriptor, on_record)


@on("filesystem", "rocksdb-cramped", thorough=["memory"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("update", "visibility", "expected"),
    [
        ("OnCreateAndWrite", "NeverReturnExpired", ["v", None, None, None]),
        ("OnCreateAndWrite", "ReturnExpiredIfNotCleanedUp", ["v", "v", None, None]),
        ("OnReadAndWrite", "NeverReturnExpired", ["v", "v", None, None]),
        ("OnReadAndWrite", "ReturnExpiredIfNotCleanedUp", ["v", "v", "v", None]),
        ("Disabled", "NeverReturnExpired", ["v", "v", "v", "v"]),
    ],
)
def test_update_type_and_visibility_decide_what_is_read(kind, update, visibility, expected):
    builder = ttl().set_update_type(state.StateTtlConfig.UpdateType[update])
    builder.set_state_visibility(state.StateTtlConfig.StateVisibility[visibility])
    steps = [("k", 0, "old"), ("k", 50, "v"), *[("k", at, None) for at in (149, 150, 250, 251)]]
    keyed = new_env().from_collection(steps).key_by(first_field)
    results = keyed.process(function(kind, builder.disable_cleanup_in_background()))
    assert collect(results)[2:] == expected


def add_to_list(held, now):
    held.add(now)
    return held.get()


def add_to_map(held, now):
    assert not held.contains(now - 120)
    assert held.is_empty() == (now in (0, 500))
    held.put(now, now)
    assert list(held.keys()) == list(held.values()) == [key for key, _ in held.items()]
    return list(held)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize(("kind", "add"), [("list", add_to_list), ("map", add_to_map)])
def test_items_of_lists_and_maps_expire_one_by_one(kind, add):
    descriptor = KINDS[kind][0]()
    descriptor.enable_time_to_live(ttl().build())
    keyed = new_env().from_collection([0, 60, 120, 500]).key_by(lambda _: "k")
    results = keyed.process(Stateful(descriptor, lambda s, now, _: [set_clock(now) or add(s, now)]))
    assert collect(results) == [[0], [0, 60], [60, 120], [500]]


def steered_job(tmp_path, steps, stateful):
    feed, ledger = Feed(tmp_path / "in", steps, bounded=False), Ledger(tmp_path / "out")
    env = new_env({**QUICK_CHECKPOINTS, "execution.checkpointing.dir": tmp_path / "checkpoints"})
    source = env.from_source(feed, WatermarkStrategy.no_watermarks(), "steps")
    source.key_by(first_field).process(stateful).sink_to(ledger)
    return env, feed, ledger


def run_until(count, start, env, feed, ledger):
    job = start(env)
    feed.release(count)
    ledger.wait_for(lambda results: len(results) == count, job)
    return job


# Counting with `gc.get_objects()` would break a tuple that the job's thread is building.
LIVE_PAYLOADS = weakref.WeakSet()


class Payload:
    def __new__(cls):
        LIVE_PAYLOADS.add(payload := super().__new__(cls))
        return payload


@on("filesystem", thorough=["memory"])
@pytest.mark.parametrize("kind", KINDS)
def test_expired_entries_leave_memory_without_being_read(tmp_path, start, kind):
    LIVE_PAYLOADS.clear()
    declare, write, _ = KINDS[kind]
    descriptor = declare()
    descriptor.enable_time_to_live(ttl().build())
    stateful = Stateful(descriptor, lambda held, record, ctx: [write(held, Payload())])
    run_until(3000, start, *steered_job(tmp_path, [(key,) for key in range(3000)], stateful))
    assert len(LIVE_PAYLOADS) >= 3000
    set_clock(100)
    wait_until(lambda: not LIVE_PAYLOADS)


@on("filesystem", "rocksdb-cramped", thorough=["memory", "rocksdb"])
@pytest.mark.parametrize("kind", ["value", "list", "map"])
def test_a_key_rewritten_before_the_sweep_lives_and_the_rest_leave_checkpoints(
    tmp_path, start, kind
):
    steps = [(key, 0, random.randbytes(500)) for key in range(300)]
    steps += [(0, 99, "rewritten"), (2, 100, None), (0, 100, None), (1, 100, None)]

    def newest_size():
        """Of the files that the newest checkpoint names."""
        with suppress(FileNotFoundError, ValueError):
            path = max(tmp_path.glob("checkpoints/job/chk-*/_metadata"))
            return sum(
                size for size, _ in json.loads(path.read_text())["content"]["files"].values()
            )

    env, feed, ledger = steered_job(tmp_path, steps, function(kind, ttl()))
    job = run_until(300, start, env, feed, ledger)
    wait_until(lambda: (newest_size() or 0) > 150_000)
    feed.release(302)
    wait_until(lambda: (newest_size() or math.inf) < 15_000)
    job.stop_with_savepoint(False).result()
    run_until(304, start, *steered_job(tmp_path, steps, function(kind, ttl())))
    assert ledger.records()[-3:] == [None, "rewritten", None]


@pytest.mark.usefixtures("backend")
def test_cleanup_full_snapshot_leaves_expired_entries_out_of_a_savepoint(tmp_path, start):
    stateful = function("map", ttl().disable_cleanup_in_background().cleanup_full_snapshot())
    steps = [(key, 0, f"{key:01000}") for key in range(100)]
    job = run_until(100, start, *steered_job(tmp_path, steps, stateful))
    assert saved_size(job, tmp_path) > 100_000
    set_clock(100)
    assert saved_size(job, tmp_path) < 20_000


@on("filesystem", thorough=["memory", "rocksdb-cramped"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [(ttl(), ttl(), ["v", None, None]), (None, ttl(), ["v", "v", None]), (ttl(), None, ["v"] * 3)],
    ids=["kept", "gained", "lost"],
)
def test_a_restore_keeps_an_entrys_age_or_starts_it(tmp_path, start, kind, before, after, expected):
    steps = [("k", 0, "v"), *[("k", at, None) for at in (99, 100, 150)]]
    job = run_until(1, start, *steered_job(tmp_path, steps, function(kind, before)))
    job.stop_with_savepoint(False).result()
    set_clock(50)
    env, feed, ledger = steered_job(tmp_path, steps, function(kind, after))
    run_until(4, start, env, feed, ledger)
    assert ledger.records()[1:] == expected

"""Which keys are one key."""

import copy
import datetime
import uuid
from collections import namedtuple
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import combinations
from zoneinfo import ZoneInfo

import pytest

from headrace._engine.state.keys import canonical, canonicals, slot_of, slots_of
from headrace.common import Row, WatermarkStrategy
from headrace.errors import JobExecutionError
from support.backends import on
from support.jobs import collect, new_env
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger, first_field


@on("filesystem", thorough=["memory", "rocksdb-cramped"])
def test_routing_does_not_depend_on_the_interpreters_hash_seed(tmp_path, monkeypatch, start):
    keys = [k for n in range(20) for k in (f"key {n}", b"key %d" % n, (f"key {n}", b"part", n))]
    monkeypatch.setenv("PYTHONHASHSEED", "random")
    feed, ledger = (
        Feed(tmp_path / "in", {f"s{n}": keys * 2 for n in range(4)}),
        Ledger(tmp_path / "out"),
    )
    for leg in (1, 2):
        env = new_env({**QUICK_CHECKPOINTS, "execution.checkpointing.dir": tmp_path}, 4)
        source = env.from_source(feed, WatermarkStrategy.no_watermarks(), "keys")
        counts = source.map(lambda key: (key, 1, hash("text"))).key_by(first_field).sum(1)
        counts.sink_to(ledger)
        job = start(env)
        feed.release(leg * len(keys))
        ledger.wait_for(lambda results, leg=leg: len(results) == 4 * leg * len(keys), job)
        job.stop_with_savepoint(False).result()
    results = ledger.records()
    assert {(key, count) for key, count, _ in results} == {
        (k, n) for k in keys for n in range(1, 9)
    }
    assert len({seeded for _, _, seeded in results}) > 1


@dataclass(frozen=True)
class Account:
    bank: str
    number: int


_SHARED = "weir"
_NOON = datetime.datetime(2024, 5, 1, 12, tzinfo=datetime.UTC)
_NEW_YORK = ZoneInfo("America/New_York")
_REPEATED = datetime.datetime(2024, 11, 3, 1, 30, tzinfo=_NEW_YORK)
_SKIPPED = datetime.datetime(2024, 3, 10, 2, 30, tzinfo=_NEW_YORK)
EQUAL_KEYS = [
    [1, 1.0, True, Decimal(1)],
    ["1"],
    [b"1"],
    [(1,), (1.0,)],
    [0, 0.0, -0.0, False],
    [None],
    [""],
    [0.5, Decimal("0.50"), Fraction(1, 2)],
    [2**70, float(2**70)],
    [(_SHARED, _SHARED), ("".join(["we", "ir"]), "".join(["w", "eir"]))],
    [Row(a=1, b="x"), Row(b="x", a=1.0)],
    [Account("b", 1), Account("b", True)],
    [_NOON, _NOON.astimezone(datetime.timezone(datetime.timedelta(hours=2)))],
    [_REPEATED, _REPEATED.replace(fold=1)],
    [("weir", _REPEATED), ("weir", _REPEATED.replace(fold=1))],
    [_REPEATED.astimezone(datetime.UTC)],
    [_REPEATED.replace(fold=1).astimezone(datetime.UTC)],
    [_REPEATED.replace(tzinfo=ZoneInfo("America/Toronto"))],
    [_SKIPPED, _SKIPPED.replace(fold=1)],
    [_SKIPPED.replace(hour=3), _SKIPPED.astimezone(datetime.UTC)],
    [frozenset("abc"), frozenset("cba")],
    [uuid.UUID(int=1)],
]


@on("filesystem", thorough=["memory", "rocksdb"])
@pytest.mark.parametrize("parallelism", [1, 3])
def test_keys_share_state_exactly_when_python_finds_them_equal(parallelism):
    records = [(key, [group]) for group, keys in enumerate(EQUAL_KEYS) for key in keys]
    keyed = new_env(parallelism=parallelism).from_collection(records).key_by(first_field)
    assert sorted(groups for _, groups in collect(keyed.sum(1))) == [
        [group] * n for group, keys in enumerate(EQUAL_KEYS) for n in range(1, len(keys) + 1)
    ]


@pytest.mark.usefixtures("backend")
def test_keys_are_still_the_same_after_a_restore(tmp_path, start):
    records = [(keys[n], [group]) for n in (0, -1) for group, keys in enumerate(EQUAL_KEYS)]
    feed, ledger = Feed(tmp_path / "in", records, bounded=False), Ledger(tmp_path / "out")
    for count in len(EQUAL_KEYS), len(records):
        env = new_env({**QUICK_CHECKPOINTS, "execution.checkpointing.dir": tmp_path})
        source = env.from_source(feed, WatermarkStrategy.no_watermarks(), "keys")
        source.key_by(first_field).sum(1).sink_to(ledger)
        job = start(env)
        feed.release(count)
        ledger.wait_for(lambda results, count=count: len(results) == count, job)
        job.stop_with_savepoint(False).result()
    expected = [[group] * n for n in (1, 2) for group in range(len(EQUAL_KEYS))]
    assert [groups for _, groups in ledger.records()] == expected


def test_keys_have_one_encoding_exactly_when_they_are_equal():
    keys = [key for group in EQUAL_KEYS for key in group]
    keys += [_NOON.replace(tzinfo=None), _NOON.date(), ("a", "b"), ("ab",), Pair("a", "b")]
    for first, second in combinations(keys, 2):
        assert (canonical(first) == canonical(second)) == (first == second), (first, second)
        assert first != second or slot_of(first) == slot_of(second), (first, second)


Pair = namedtuple("Pair", "first second")


class FirstOnly(Pair):
    def __eq__(self, other):
        return self.first == other.first

    def __hash__(self):
        return hash(self.first)


class AnyCase(str):
    def __eq__(self, other):
        return self.lower() == other.lower()

    def __hash__(self):
        return hash(self.lower())


@dataclass(frozen=True)
class Name:
    text: str

    def __eq__(self, other):
        return self.text.lower() == other.text.lower()

    def __hash__(self):
        return hash(self.text.lower())


@dataclass(frozen=True, eq=False)
class NotedAccount(Account):
    note: str


OWN_EQUALITY = [
    (FirstOnly(1, 2), FirstOnly(1, 3)),
    ((1, AnyCase("weir")), (1, AnyCase("Weir"))),
    (Name("weir"), Name("Weir")),
    (NotedAccount("b", 1, "old"), NotedAccount("b", 1, "new")),
]


def _totals(keys, parallelism=1):
    records = new_env(parallelism=parallelism).from_collection([(key, 1) for key in keys])
    return [total for _, total in collect(records.key_by(first_field).sum(1))]


@pytest.mark.parametrize("keys", OWN_EQUALITY)
@pytest.mark.parametrize("backend", ["filesystem", "rocksdb"], indirect=True)
def test_a_keys_own_equality_is_followed_on_the_heap_and_refused_on_rocksdb(keys, backend):
    if backend == "filesystem":
        assert _totals(keys) == [1, 2]
    else:
        with pytest.raises(JobExecutionError, match=r"a key on RocksDB, because .* its own __eq__"):
            _totals(keys)


def test_a_key_with_its_own_equality_is_not_routed_by_its_fields():
    with pytest.raises(JobExecutionError, match="above 1, because FirstOnly has its own __eq__"):
        _totals(OWN_EQUALITY[0], parallelism=2)


def test_a_time_in_a_repeated_hour_is_refused_if_its_copy_would_be_another_key():
    key = _REPEATED.replace(tzinfo=ZoneInfo.no_cache("America/New_York"))
    assert copy.deepcopy(key) != key
    assert _totals([key.replace(hour=4)] * 2) == [1, 2]
    with pytest.raises(JobExecutionError, match="Its zone repeats or skips that hour"):
        _totals([key])


@on("filesystem", "rocksdb")
@pytest.mark.parametrize("key", [float("nan"), [1], {"a": 1}, (1, [2]), object()])
def test_a_key_whose_identity_could_not_survive_a_restart_is_refused(key):
    with pytest.raises(JobExecutionError, match="cannot be a key"):
        collect(new_env().from_collection([(key, 1)]).key_by(first_field).sum(1))


@pytest.mark.parametrize(
    "keys", [[-1, 7, 2**70], ["", "weir"], ["weir", "écluse", "\udc80"], [1, True, "1", (1,)], []]
)
def test_a_snapshot_files_keys_where_routing_sends_them(keys):
    assert slots_of(keys) == [slot_of(key) for key in keys]
    assert canonicals(keys) == [canonical(key) for key in keys]


@on("filesystem", "rocksdb")
def test_a_key_that_the_selector_changes_later_stays_as_it_was():
    reused = Row(site=None)

    def site_of(record):
        reused["site"] = record[0]
        return reused

    records = new_env().from_collection([("weir", 1), ("mill", 10), ("weir", 2), ("mill", 20)])
    assert [total for _, total in collect(records.key_by(site_of).sum(1))] == [1, 10, 3, 30]

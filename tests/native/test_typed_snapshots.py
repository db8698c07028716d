"""Snapshots of typed tables: the bytes of each type, and state that changes while it is written."""

import random
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from zoneinfo import ZoneInfo

import pytest

from headrace._engine.core.errors import RestoreError
from headrace._engine.native import types
from headrace._engine.native.saving import snapshots
from headrace._engine.native.saving.descriptions import NoDescription, describe, type_from
from headrace._engine.native.saving.frozen_store import FrozenStore
from headrace._engine.native.saving.loading import TableLoader
from headrace._engine.native.saving.row_reading import rows_of
from headrace._engine.native.stages.table_log import LONG_ITEMS
from headrace._engine.state.layouts import Field, TableLayout
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import MISSING, Declaration, HeapTables
from headrace._engine.state.typed_blocks import TypedBlock, is_typed
from headrace.common import Row, Types
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import MapStateDescriptor
from support.tiers import described, run_on
from support.typed_tables import (
    Churn,
    Writing,
    as_states,
    contents,
    new_table,
    read,
    reserve_addresses,
    save_between_rows,
    use_small_slices,
)

VALUES = TableLayout("key", (Field("state", "value"),))
PANES = TableLayout("pane", (Field("state", "value"),), window_ms=1)

Point = namedtuple("Point", "x y")


class Colour(Enum):
    RED = 1
    BLUE = "blue"


class Planet(Enum):
    EARTH = (5.97e24, 6.37e6)


@dataclass
class Plain:
    name: str
    inner: object


@dataclass(slots=True)
class Slotted:
    number: int


@dataclass(frozen=True, slots=True)
class Frozen:
    number: int
    text: str


SERIALIZER = Serializer(
    {f"job:{c.__name__}": c for c in (Point, Colour, Planet, Plain, Slotted, Frozen)}
)


def freeze(table, layout=VALUES, key_groups=4, chains=None, trim=None):
    tables = HeapTables(key_groups, SERIALIZER)
    tables.declare("state", Declaration("value"))
    tables.table("state").trim = trim
    return FrozenStore({table: layout}, tables, tables.freeze(), {} if chains is None else chains)


def table_of(values):
    table = new_table(types.INT, types.tuple_of(types.join_all(map(types.type_of, values))))
    assert table.store(list(range(len(values))), [(value,) for value in values])
    return table


PARIS = ZoneInfo("Europe/Paris")
SAMPLES = {
    "numbers": [0, -1, 63, 64, -65, 2**63 - 1, -(2**63), 1.5, -0.0, float("inf"), True, False],
    "strings": ["", "é" * 200, "\N{OTTER}", b"", bytes(range(256)), "x" * 300_000],
    "times": [
        *(date(1, 1, 1), timedelta(-5, 3), datetime(2024, 2, 29, 1, 2, 3, 4), PARIS),
        *(datetime(1969, 1, 1, tzinfo=UTC), datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=PARIS)),
        *(Decimal("-0.10"), Decimal("9" * 38)),
    ],
    "collections": [
        *((), (1, ("a", None)), [[1.0] * n for n in range(20)], [None] * 30, {1: "a", 2: "b"}),
        *(Counter("otter"), defaultdict(int, {3: 4}), [("x" * 200_000, 1)] * 17),
        [(n, str(n)) for n in range(3 * LONG_ITEMS)],
    ],
    "sets and factories": [{1, 2}, defaultdict(list, {"a": [1]}), defaultdict(float, {1: 0.5})],
    "records": [{"a": 1, "b": 2}, {"b": 3}, Row(1, "a"), Row(x=1), [1, "a"]],
    "classes": [
        *(Point(1, "a"), Colour.RED, Colour.BLUE, Slotted(1), Frozen(2, "b")),
        *(Plain("a", Point(2, Slotted(3))), Plain("b", None)),
    ],
}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_type_comes_back_as_objects_and_as_words(name):
    table = table_of(values := SAMPLES[name])
    blocks = [*filter(None, freeze(table, key_groups=1).blocks())]

    assert all(is_typed(block) for _, block in blocks)
    objects = read(blocks, serializer=SERIALIZER)["state", None]
    assert described([objects[n] for n in range(len(values))]) == described(values)
    typed = [TypedBlock.decode(block) for _, block in blocks]
    whole = typed[0]._replace(size=len(values), rows=b"".join(each.rows for each in typed))
    entries, _owners = rows_of(table, VALUES, whole)
    words = dict(zip(*table.read(entries.address, len(values)), strict=True))
    assert described([words[n][0] for n in range(len(values))]) == described(values)
    assert type_from(describe(table.value, SERIALIZER), SERIALIZER) is table.value


def test_every_atom_has_a_description():
    assert len({describe(atom, SERIALIZER) for atom in types.ATOMS.values()}) == len(types.ATOMS)


def test_a_type_without_a_description_is_pickled():
    @dataclass
    class Local:
        number: int

    for value in (Planet.EARTH, Local(1)):
        with pytest.raises(NoDescription):
            describe(types.type_of(value), SERIALIZER)
    blocks = [*filter(None, freeze(table_of([Planet.EARTH, 2])).blocks())]
    assert not any(is_typed(block) for _, block in blocks)
    assert read(blocks, serializer=SERIALIZER) == {("state", None): {0: Planet.EARTH, 1: 2}}


def test_a_state_that_trims_its_snapshots_is_trimmed():
    frozen = freeze(table_of([1, 2, 3]), trim=lambda value: MISSING if value == 2 else value)
    assert read(frozen.blocks()) == {("state", None): {0: 1, 2: 3}}


def test_damaged_rows_are_refused_or_are_other_values():
    table = table_of([(7, "é", [1.5] * 20, True), (-300, "", [], None)])
    [(_, block)] = filter(None, freeze(table, key_groups=1).blocks())
    typed, chance, refusals = TypedBlock.decode(block), random.Random(1), 0
    for _ in range(400):
        rows = bytearray(typed.rows)
        rows[chance.choice([*range(12), *range(-10, 0)])] = chance.randrange(256)
        other = typed._replace(rows=bytes(rows[: chance.choice([None, None, None, -1])]))
        try:
            entries, _owners = rows_of(table, VALUES, other)
        except RestoreError:
            refusals += 1
            with pytest.raises(RestoreError, match="the state 'state' cannot be restored"):
                read([(0, other.encode())])
        else:
            keys, values = table.read(entries.address, 2)
            expected = as_states(VALUES, dict(zip(keys, values, strict=True)))
            assert repr(dict(read([(0, other.encode())]))) == repr(expected)
    assert 200 < refusals < 400


def test_a_later_version_of_the_block_is_refused():
    [(_, block)] = filter(None, freeze(table_of([1])).blocks())
    with pytest.raises(RestoreError, match=r"has version 2.*Upgrade headrace"):
        read([(0, block[:5] + b"\2" + block[6:])])


# While the table changes

SEEDS = [1, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(2, 20))]


@pytest.fixture
def small_slices(monkeypatch):
    use_small_slices(monkeypatch)
    monkeypatch.setattr(snapshots, "SLICE_ENTRIES", 8)
    monkeypatch.setattr(snapshots, "BLOCK_BYTES", 100)


@pytest.mark.parametrize("layout", [VALUES, PANES], ids=["by key", "timed"])
@pytest.mark.parametrize("seed", SEEDS)
def test_snapshots_hold_the_barriers_entries_through_changes_and_moves(small_slices, layout, seed):
    churn, writing = Churn(seed, layout.is_timed), Writing()
    for step in range(3000):
        churn.step()
        if step % 150 == 0:
            writing.begin(freeze(churn.table, layout), as_states(layout, churn.model))
        writing.advance(1)
    writing.finish()
    assert writing.checked == 20


class Increments:
    """Takes incremental snapshots of a table, and keeps their files as a checkpoint would."""

    def __init__(self, table, layout=VALUES):
        self.table, self.layout, self.chains, self.files = table, layout, {}, []

    def take(self, meanwhile=lambda: None, is_given_up=False):
        frozen, blocks = freeze(self.table, self.layout, chains=self.chains), []
        increments = frozen.increments()
        self.files = []
        for increment in increments:
            for block in () if is_given_up else increment.blocks:
                blocks += [block] if block else []
                meanwhile()
            if not is_given_up:
                self.files = increment.files = increment.earlier + [blocks] * bool(blocks)
        frozen.release()
        return sum(len(TypedBlock.decode(block).rows) for _, block in blocks)


@pytest.mark.parametrize("layout", [VALUES, PANES], ids=["by key", "timed"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_chain_of_increments_holds_the_barriers_entries(small_slices, layout, seed):
    churn = Churn(seed, layout.is_timed)
    increments, longest = Increments(churn.table, layout), 0
    for number in range(24):
        for _ in range(churn.random.choice([0, 3, 20, 200])):
            churn.step()
        expected = as_states(layout, churn.model)
        increments.take(
            lambda: churn.random.random() < 0.3 and churn.step(), is_given_up=number == 17
        )
        assert number == 17 or read(*increments.files) == expected
        longest = max(longest, len(increments.files))
    assert longest > 2


def test_a_table_that_grows_in_place_is_saved_whole_and_in_increments(small_slices, monkeypatch):
    reserve_addresses(monkeypatch)
    table, model, chance = new_table(types.INT, types.tuple_of(types.INT)), {}, random.Random(1)
    increments, writing, first_memory = Increments(table), Writing(), table.entries

    def add_and_change():
        for key in len(model), chance.randrange(len(model) + 1):
            model[key] = (chance.randrange(1000),)
            assert table.store([key], [model[key]])
        writing.advance(1)

    capacities = set()
    while len(model) < 3000:
        writing.begin(freeze(table, VALUES), as_states(VALUES, model))
        for _ in range(100):
            add_and_change()
            capacities |= {table.entries.capacity} if table.entries is first_memory else set()
        expected = as_states(VALUES, model)
        increments.take(lambda: chance.random() < 0.3 and add_and_change())
        assert read(*increments.files) == expected
    writing.finish()

    assert len(capacities) > 3 and table.entries is not first_memory
    assert contents(table) == model


def test_a_change_of_one_percent_writes_under_five_and_the_chain_is_bounded():
    table, chance = table_of([0] * 20_000), random.Random(1)
    increments = Increments(table)
    whole, sizes, lengths = increments.take(), [], []
    for number in range(1, 130):
        table.store(chance.sample(range(20_000), 200), [(number % 60 + 1,)] * 200)
        sizes.append(increments.take())
        lengths.append(len(increments.files))

    assert max(sizes) < 0.05 * whole
    assert max(lengths) <= 80
    assert read(*increments.files) == as_states(VALUES, contents(table))
    assert increments.take() == 0


def test_a_chain_ends_once_a_checkpoint_has_pickled_its_table():
    """That checkpoint names none of the chain's files, so they are deleted."""
    numbers, planets, chains = table_of([1]), table_of([Planet.EARTH]), {}
    layouts = {numbers: VALUES, planets: TableLayout("key", (Field("planets", "value"),))}
    tables, earlier = HeapTables(1, SERIALIZER), []
    for has_planets in (False, True, False):
        planets.store([0], [(Planet.EARTH,)])
        if not has_planets:
            planets.remove(planets.find(0))
        frozen = FrozenStore(layouts, tables, tables.freeze(), chains)
        for increment in frozen.increments():
            earlier.append(increment.earlier)
            increment.files = [*increment.earlier, list(increment.blocks)]
        frozen.release()

    assert earlier == [[], []]


def test_a_window_that_has_fired_stays_out_of_restored_tables():
    """A task's watermark may start again below the one that its operator has restored."""
    table = new_table(types.INT, types.tuple_of(types.INT), is_timed=True)
    table.store([(7, 20)], [(1,)])
    tables = HeapTables(1, SERIALIZER)
    loader = TableLoader(tables)
    for _, block in filter(None, freeze(table, PANES).blocks()):
        loader.add(TypedBlock.decode(block))
    loader.finish(watermark=10)

    list(tables.restored.firing(list, 3, in_processing_time=False))
    fired = tables.table("state", PANES.window_ending(5))
    assert fired.get(7) is MISSING
    fired.entries[7] = 1
    tables.restored.write_back()

    assert fired.entries == {7: 1}


# While kernels run


class Scribble(KeyedProcessFunction):
    def __init__(self, size):
        self.size = size

    def open(self, runtime_context):
        self.held = runtime_context.get_map_state(
            MapStateDescriptor("held", Types.LONG(), Types.STRING())
        )

    def process_element(self, n, ctx):
        self.held.put(n * 7 % self.size, str(n))
        if n % (self.size // 100 + 5) == 0:
            self.held.remove(n * 11 % self.size)


def test_a_snapshot_does_not_see_later_changes_to_maps(small_slices, monkeypatch):
    writing = save_between_rows(monkeypatch, every=200, rows_at_once=20)
    run = run_on(
        "always",
        lambda env: env.from_collection(range(3000)).key_by(lambda n: n % 150).process(Scribble(6)),
    )
    writing.finish()
    assert run.error is None
    assert writing.checked > 10


def test_a_long_map_changes_in_place_while_it_is_saved(monkeypatch):
    monkeypatch.setattr(snapshots, "BLOCK_BYTES", 4000)
    writing, size, starts = save_between_rows(monkeypatch, every=2500, rows_at_once=500), 6007, []
    begin = writing.begin

    def note_start(frozen, expected):
        [table] = frozen._frozen
        starts.append(snapshots.words_at(table.find(0))[table.first_value])
        begin(frozen, expected)

    writing.begin = note_start
    run = run_on(
        "always",
        lambda env: env.from_collection(range(24_000)).key_by(lambda n: 0).process(Scribble(size)),
    )
    writing.finish()
    assert run.error is None
    assert writing.checked > 5
    assert len(set(starts)) < len(starts) - 2

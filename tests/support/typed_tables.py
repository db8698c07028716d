"""Typed tables without a job, and their snapshots, each beside what it must hold."""

import random
from collections import Counter, defaultdict
from itertools import islice

from headrace._engine.native import types
from headrace._engine.native.backend.machine import Program
from headrace._engine.native.stages import table_memory
from headrace._engine.native.stages.keyed import KeyedStage
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.state.layouts import states_from
from headrace._engine.state.saved_pieces import read_pieces
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import HeapTables

TEXTS = types.tuple_of(types.list_of(types.STR))


def use_small_slices(monkeypatch):
    """Have tables of a few dozen entries move in many slices."""
    monkeypatch.setattr(table_memory, "MIN_ENTRIES", 64)
    monkeypatch.setattr(table_memory, "SLICE_ENTRIES", 16)
    monkeypatch.setattr(table_memory, "SLICE_BYTES", 1024)
    monkeypatch.setattr(table_memory, "_MIN_ARENA_BYTES", 2048)
    monkeypatch.setattr(table_memory, "_MIN_ARENA_BYTES_FOR_LISTS", 2048)


def reserve_addresses(monkeypatch):
    """Have small tables grow in place, as large ones do, until they take 64 KB."""
    monkeypatch.setattr(table_memory, "RESERVING_BYTES", 0)
    monkeypatch.setattr(table_memory, "spare_addresses", lambda: 64 << 10)


def new_table(key, value, is_timed=False):
    table = TypedTable(0, is_timed)
    table.lay_out(key, value)
    loader = table.write_loader()
    table.start(Program({loader: loader.text()}))
    return table


def contents(table):
    return {
        k: v for keys, values in table.copy().slices() for k, v in zip(keys, values, strict=True)
    }


class Churn:
    """Changes a table of text keys at random, and `model` in the same way."""

    def __init__(self, seed, is_timed, value=TEXTS):
        self.random, self.model = random.Random(seed), {}
        self.table = new_table(types.STR, value, is_timed)
        self._keys = 20

    def step(self):
        chance, table = self.random, self.table
        self._keys = max(self._keys + chance.choice([-1, 0, 1, 1]), 20)
        key = f"a key with the number {chance.randrange(self._keys)}"
        key = (key, chance.randrange(3)) if table.is_timed else key
        entry = table.find(key)
        assert (table.read(entry)[1][0] if entry else None) == self.model.get(key)
        action = chance.random()
        if action < 0.55:
            self.model[key] = self._value()
            assert table.store([key], [self.model[key]])
        elif action < 0.8 and entry:
            table.remove(entry)
            del self.model[key]
        elif action > 0.97:
            table.tidy()

    def _value(self):
        if self.table.value is TEXTS:
            return (["é" * self.random.randrange(20) for _ in range(self.random.randrange(4))],)
        return (self.random.randrange(3),)


def read(*files, serializer=None):
    found, loads = defaultdict(dict), (serializer or Serializer()).loads
    for _, piece, _ in read_pieces([[*filter(None, each)] for each in files], loads):
        own = found[piece.name, piece.pane]
        assert own.keys().isdisjoint(piece.keys)
        own.update(zip(piece.keys, piece.values, strict=True))
    return found


def as_states(layout, entries):
    return states_from(layout, (list(entries), list(entries.values())))


class Writing:
    """Snapshots that are under way, each with what it must turn out to hold."""

    def __init__(self):
        self.serializer = None
        self.checked, self._under_way = 0, []

    def begin(self, frozen, expected):
        self._under_way.append((frozen.blocks(), [], expected))

    def advance(self, slices):
        for each in self._under_way[:2]:
            blocks, written, expected = each
            written += (more := list(islice(blocks, slices)))
            if slices is None or len(more) < slices:
                assert read(written, serializer=self.serializer) == expected
                self._under_way.remove(each)
                self.checked += 1

    def finish(self):
        while self._under_way:
            self.advance(None)


def save_between_rows(monkeypatch, every, rows_at_once):
    """Have each keyed stage saved after `every` so many rows, a slice between each two parts."""
    writing, push, count, unsliced = Writing(), KeyedStage.push, Counter(), Counter()

    def push_and_save(stage, rows, number=0):
        for first in range(0, rows.size, rows_at_once):
            stop = min(first + rows_at_once, rows.size)
            count[stage] += stop - first
            if stage.store and not stage.deoptimised and count[stage] >= every:
                count[stage] = 0
                expected, writing.serializer = {}, stage.operator.tables.serializer
                for table, layout in stage.store.layouts.items():
                    expected |= as_states(layout, contents(table))
                writing.begin(stage.store.freeze(HeapTables(1, Serializer()).freeze()), expected)
            yield from push(stage, rows.part(first, stop), number)
            unsliced[stage] += stop - first
            if unsliced[stage] >= rows_at_once:
                unsliced[stage] = 0
                writing.advance(1)

    monkeypatch.setattr(KeyedStage, "push", push_and_save)
    return writing

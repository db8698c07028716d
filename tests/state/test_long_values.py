"""One key's long list or map in the interpreter, which changes while a snapshot is written."""

import copy
import random

import pytest

from headrace._engine.core.clock import Clock
from headrace._engine.state import frozen, long_values
from headrace._engine.state.handles import Cursor
from headrace._engine.state.keyed_store import KeyedStore
from headrace._engine.state.saved_pieces import read_pieces
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import HeapTables
from headrace.common import Time, Types
from headrace.datastream.state import ListStateDescriptor, MapStateDescriptor, StateTtlConfig

ANY = Types.PICKLED_BYTE_ARRAY()


class State:
    def __init__(self, expires=False):
        self.tables, self.cursor = HeapTables(4, Serializer()), Cursor()
        store = KeyedStore(self.tables, self.cursor, Clock(), lambda function: None)
        descriptors = MapStateDescriptor("map", ANY, ANY), ListStateDescriptor("list", ANY)
        for each in descriptors if expires else ():
            each.enable_time_to_live(StateTtlConfig.new_builder(Time.days(1)).build())
        self.map, self.list = map(store.state, descriptors)

    def fill(self, key, count):
        self.cursor.key = key
        self.map.put_all({n: [n] for n in range(count)})
        self.list.add_all([n] for n in range(count))


def contents(tables):
    return {name: tables.table(name).entries for name in ("map", "list")}


def restored(blocks):
    tables = HeapTables(4, Serializer())
    for _, piece, _ in read_pieces([filter(None, blocks)], Serializer().loads):
        tables.restore_piece(piece)
    return contents(tables)


def change(state, chance):
    state.cursor.key, name, action = chance.randrange(4), chance.randrange(120), chance.random()
    if action < 0.3:
        (state.map.get(name) or []).append("changed in place")
    elif action < 0.5:
        state.map.put(name, ["put"])
    elif action < 0.7:
        state.map.remove(name)
    elif action < 0.96:
        state.list.add(["added"])
    elif action < 0.99:
        for item in state.list.get() if action < 0.975 else state.map.values():
            item.append("changed in a loop")
    else:
        chance.choice([state.map, state.list]).clear()


@pytest.mark.parametrize("expires", [False, True])
def test_a_snapshot_has_the_values_of_its_barrier(monkeypatch, expires):
    monkeypatch.setattr(long_values, "LONG_ITEMS", 20)
    monkeypatch.setattr(frozen, "_BLOCK_BYTES", 150)
    for seed in range(15):
        state, chance, blocks = State(expires), random.Random(seed), []
        for key, count in enumerate([100, 3, 60, 20]):
            state.fill(key, count)
        expected, snapshot = copy.deepcopy(contents(state.tables)), state.tables.freeze()
        for block in snapshot.blocks():
            blocks.append(block)
            for _ in range(chance.randrange(4)):
                change(state, chance)
        snapshot.release()
        assert repr(sorted_by_key(restored(blocks))) == repr(sorted_by_key(expected))


def sorted_by_key(states):
    return {name: sorted(entries.items()) for name, entries in states.items()}


def test_it_is_neither_copied_nor_pickled_at_once(monkeypatch):
    state, copied = State(), []
    state.fill("hot", 50_000)
    for module in (frozen, long_values):
        monkeypatch.setattr(module, "isolate", lambda v: copied.append(v) or copy.deepcopy(v))
    snapshot = state.tables.freeze()
    state.map.put(7, "new")
    state.list.add("new")
    blocks = [*filter(None, snapshot.blocks())]

    assert copied == [[7]]
    pieces = [piece for _, piece, _ in read_pieces([blocks], Serializer().loads)]
    assert max(len(piece.values[0]) for piece in pieces) <= 8192
    assert restored(blocks)["map"]["hot"][7] == [7]
    assert len(restored(blocks)["list"]["hot"]) == 50_000

"""A typed table without a job, and a dict that says what it must hold."""

import random

from headrace._engine.native import types
from headrace._engine.native.backend.machine import Program
from headrace._engine.native.stages import table_memory
from headrace._engine.native.stages.table import TypedTable

TEXTS = types.tuple_of(types.list_of(types.STR))


def use_small_slices(monkeypatch):
    """Have tables of a few dozen entries move in many slices."""
    monkeypatch.setattr(table_memory, "MIN_ENTRIES", 64)
    monkeypatch.setattr(table_memory, "SLICE_ENTRIES", 16)
    monkeypatch.setattr(table_memory, "SLICE_BYTES", 1024)
    monkeypatch.setattr(table_memory, "_MIN_ARENA_BYTES", 2048)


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

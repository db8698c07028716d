"""Incremental checkpoints of the interpreter's tables on the heap."""

import copy
import random

import pytest

from headrace._engine.state import increments, long_values
from headrace._engine.state.saved_pieces import read_pieces
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import MISSING, Declaration, HeapTables


class Checkpoints:
    """One state, and the files that its last checkpoint names."""

    def __init__(self, kind="value"):
        self.tables, self.files = HeapTables(4, Serializer()), []
        self.tables.declare("state", Declaration(kind))
        self.table = self.tables.table("state")

    def take(self, meanwhile=lambda: None, is_given_up=False):
        """Returns how many bytes it wrote."""
        frozen, blocks, self.files = self.tables.freeze(), [], []
        for increment in frozen.increments():
            for block in () if is_given_up else increment.blocks:
                blocks += [block] if block else []
                meanwhile()
            if not is_given_up:
                self.files = increment.files = increment.earlier + [blocks] * bool(blocks)
        assert not any(frozen.blocks())
        frozen.release()
        return sum(len(block) for _, block in blocks)

    def restored(self):
        tables = HeapTables(4, Serializer())
        for _, piece, _ in read_pieces(self.files, Serializer().loads):
            assert piece.continues or tables.table("state").entries.keys().isdisjoint(piece.keys)
            tables.restore_piece(piece)
        return tables.table("state").entries


def change_value(table, chance):
    key, action = chance.randrange(400), chance.random()
    if key not in table.entries and action < 0.5:
        table.entries[key] = 1  # as a reduction adds its first record, telling no watcher
    elif action < 0.5:
        table.hold(key)
        table.entries[key] = chance.choice([1, 2, None, [1], (1, [2])])
    elif action < 0.7:
        table.delete(key)
    elif type(value := table.get(key)) in (list, tuple):
        (value if type(value) is list else value[1]).append(3)


def change_list(table, chance):
    key = chance.choice([0, chance.randrange(400)])
    if (items := table.get_for_item(key)) is MISSING:
        table.entries[key] = [0]
    elif chance.random() < 0.02:
        table.delete(key)
    else:
        items.append(len(items))


@pytest.mark.parametrize(("kind", "change"), [("value", change_value), ("list", change_list)])
@pytest.mark.parametrize(
    "seed", [3, 20, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(21, 50))]
)
def test_a_chain_holds_the_barriers_entries(monkeypatch, kind, change, seed):
    monkeypatch.setattr(long_values, "LONG_ITEMS", 5)
    checkpoints, chance, longest = Checkpoints(kind), random.Random(seed), 0
    for number in range(60):
        for _ in range(chance.choice([0, 1, 5, 20, 60]) if number else 400):
            change(checkpoints.table, chance)
        expected = copy.deepcopy(checkpoints.table.entries)
        checkpoints.take(
            lambda: chance.random() < 0.3 and change(checkpoints.table, chance), number == 30
        )
        assert number == 30 or checkpoints.restored() == expected
        longest = max(longest, len(checkpoints.files))
    assert longest > 4


def test_a_new_entry_is_saved_even_if_its_next_use_changes_nothing():
    checkpoints = Checkpoints()
    checkpoints.table.entries.update(dict.fromkeys(range(1000), 0))
    checkpoints.take()
    for _ in range(3):  # so that the refreshing has moved on from the newest keys
        checkpoints.table.entries[key := len(checkpoints.table.entries)] = 1
        checkpoints.table.hold(key)
        checkpoints.take()
        assert checkpoints.restored() == checkpoints.table.entries


def test_a_change_of_one_percent_writes_under_five_and_the_chain_is_bounded():
    checkpoints, chance, sizes = Checkpoints(), random.Random(1), []
    table = checkpoints.table
    table.entries.update((f"key {n}", [n]) for n in range(10_000))
    whole = checkpoints.take()
    for _ in range(90):
        for n in chance.sample(range(10_000), 100):
            table.get(f"key {n}")[0] += 1
        sizes.append(checkpoints.take())
        assert len(checkpoints.files) <= 2 * increments.FILES_PER_ROUND

    assert max(sizes) < 0.05 * whole
    assert checkpoints.restored() == table.entries
    assert checkpoints.take() == 0


@pytest.mark.parametrize("how", ["emptied", "moved to a typed table and back"])
def test_a_chain_ends_once_a_checkpoint_has_not_named_it_or_missed_changes(how):
    checkpoints = Checkpoints()
    table = checkpoints.table
    table.entries.update(dict.fromkeys(range(100), 0))
    checkpoints.take()
    if how == "emptied":
        for key in range(100):
            table.delete(key)
        checkpoints.take()
    else:
        table.clear()
    table.entries.update(dict.fromkeys(range(100), 1))
    checkpoints.take()

    assert len(checkpoints.files) == 1
    assert checkpoints.restored() == table.entries

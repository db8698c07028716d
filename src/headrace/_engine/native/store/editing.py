"""Reading and changing single fields of a typed table's entries, for an interpreted call."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.machine import compiled
from headrace._engine.native.backend.memory import Region, Words, words_at
from headrace._engine.native.descriptors import box_all, descriptor, packed
from headrace._engine.native.library import state_fields
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.store import fields
from headrace._engine.native.store.views import ListView, MapView, TimelineView, View, map_layout
from headrace._engine.state.layouts import ABSENT, NO_LINK, TableLayout, item_from
from headrace._engine.state.tables import MISSING

_CHANGE_WORDS = 9
"""A field's change is three lists: its replacement if it has one, new items, and keys that go."""


class Editor:
    """What a call has left of an entry is a dict from the number of each field that it used to
    what the interpreter now stores there, which is `ABSENT` if that is nothing.
    """

    def __init__(self, table: TypedTable, layout: TableLayout) -> None:
        self._table, self._layout = table, layout
        self._places = list(fields.placed_fields(table))
        self._stored = {n for n, each in enumerate(layout.fields) if each.is_stored}
        self._change_type = types.tuple_of(*map(self._type_of_change, range(len(self._places))))
        self._scratch = Region((table.value.width + _widest_item(table)) * WORD)

    def _type_of_change(self, number: int) -> types.Type:
        field, (_, type_) = self._layout.fields[number], self._places[number]
        item, key = types.NONE, types.NONE
        if field.is_stored and field.form != "value":
            item = fields.item_type(field, type_)
            key = item.items[1] if field.form == "map" else key
        return types.tuple_of(*map(types.list_of, (type_, item, key)))

    @cached_property
    def _vacancy(self) -> list[tuple[int, int]]:
        return fields.marks_of_vacancy(self._table, self._layout)

    def word(self, number: int) -> int:
        """Where a field starts in an entry."""
        return self._places[number][0]

    # Reading

    def load(self, key: Any, entry: int, number: int) -> Any:
        """One field as the interpreter stores it, or MISSING."""
        field, (first, type_) = self._layout.fields[number], self._places[number]
        if field.form == "value":
            [value] = box_all(type_, entry + first * WORD, 0, 1)
            return MISSING if (value[0] if field.expiring else value) is ABSENT else value
        words, item = words_at(entry)[first : first + type_.width], fields.item_type(field, type_)
        if field.form != "map":
            view = ListView if field.form == "list" else TimelineView
            return view(key, words, item) if words[1] else MISSING
        if not words[3]:
            return MISSING
        if not words[2]:  # a map that has been loaded or moved has no index yet
            entry = self._edit(key, entry, first, state_fields.index_map, *map_layout(item))
        return MapView(words_at(entry)[first : first + type_.width], item)

    # Writing

    def is_removal(self, left: dict[int, Any]) -> bool:
        return all(left.get(number) is ABSENT for number in self._stored)

    def pack(self, left: dict[int, Any]) -> tuple[Region, Region] | None:
        """The changes as words, or None if they do not fit.

        They are packed as one value, so that an object which is in two of them is noticed.
        """
        changes = (self._change(n, left.get(n, MISSING)) for n in range(len(self._places)))
        return packed(self._change_type, [tuple(changes)])

    def _change(self, number: int, stored: Any) -> tuple[list[Any], list[Any], list[Any]]:
        if stored is MISSING:
            return [], [], []
        if isinstance(stored, View) and stored.whole is not None:
            stored = stored.whole
        if isinstance(stored, ListView):
            return [], stored.added, []
        if isinstance(stored, MapView):
            return [], [(1, *item) for item in stored.changed.items()], list(stored.removed)
        return [item_from(self._layout.fields[number], stored)], [], []

    def write(self, key: Any, left: dict[int, Any], changes: Region) -> None:
        table = self._table
        is_new = not (entry := table.find(key))
        if is_new and all(each is ABSENT for each in left.values()):
            return
        entry = entry or self._add(key, left)
        for number, stored in left.items():
            words = words_at(changes.address + number * _CHANGE_WORDS * WORD)[:_CHANGE_WORDS]
            first, type_ = self._places[number]
            replace = partial(
                self._edit, key, entry, first, state_fields.replace, descriptor(type_)
            )
            if words[1]:
                entry = replace(words[0], self._scratch.address)
            elif isinstance(stored, ListView) and (is_new or stored.key != key):
                entry = replace((source := Words(stored.words)).address, self._scratch.address)
                del source
            if words[4] or words[7]:
                entry = self._edit_items(key, entry, number, words)
        if len(self._stored) > 1 and all(words_at(entry)[n] == w for n, w in self._vacancy):
            table.remove(entry)

    def _add(self, key: Any, left: dict[int, Any]) -> int:
        """A new entry. It gets its values now, since their types may not allow for `ABSENT`."""
        value = tuple(
            left.get(number, NO_LINK)
            if not field.is_stored
            else item_from(field, left.get(number, ABSENT) if field.form == "value" else ABSENT)
            for number, field in enumerate(self._layout.fields)
        )
        self._table.store([key], [value])
        entry = self._table.find(key)
        assert entry
        return entry

    def _edit_items(self, key: Any, entry: int, number: int, change: list[int]) -> int:
        field, (first, type_) = self._layout.fields[number], self._places[number]
        item = fields.item_type(field, type_)
        kind, size, scratch = descriptor(item), item.width * WORD, self._scratch.address
        (items, added, _), (keys, removed, _) = change[3:6], change[6:9]
        if field.form == "list":
            return self._edit(key, entry, first, state_fields.extend, kind, items, added)
        routine, layout = state_fields.insert, ()
        if field.form == "map":
            routine, layout = state_fields.put, map_layout(item)[1:]  # type: ignore[assignment]
        for n in range(removed):
            gone = keys + n * item.items[1].width * WORD
            entry = self._edit(key, entry, first, state_fields.remove, size, *layout, gone)
        for n in range(added):
            entry = self._edit(key, entry, first, routine, kind, *layout, items + n * size, scratch)
        return entry

    def _edit(
        self, key: Any, entry: int, first: int, routine: Callable[..., int], *given: int
    ) -> int:
        """Run one of `state_fields` until it has room. Returns where the entry is by then."""
        table, retries = self._table, 0
        while not compiled(routine)(entry + first * WORD, *given, table.address):
            table.outgrown += table.arena.region, *table.old_arenas
            table.rebuild(0, 4096 << retries)
            entry, retries = table.find(key) or 0, retries + 1
        return entry


def _widest_item(table: TypedTable) -> int:
    return max(each.width for each in types.types_in(table.value))

"""One subtask's keyed state, all of it or one key's, from blocks and from RocksDB's files alike."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import Any

from headrace._engine.checkpoint.metadata import OperatorState, SubtaskState
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.core.errors import RestoreError
from headrace._engine.inspection.database_view import DatabaseView
from headrace._engine.inspection.keys import is_match, may_hold, plain
from headrace._engine.inspection.stand_ins import Loader
from headrace._engine.state.disk.database import Row
from headrace._engine.state.disk.encoding import (
    CATALOG_KEY,
    group_prefix,
    sortable_time,
    table_id,
)
from headrace._engine.state.disk.tables import layout_of
from headrace._engine.state.key_groups import groups_by_slot, groups_of
from headrace._engine.state.keys import all_parts, canonical, is_at_clock_change, slot_of
from headrace._engine.state.saved_pieces import Found, read_pieces
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import MISSING, Declaration, Piece

_PIECE_BYTES = 256 << 10
_TIME_BYTES = len(sortable_time(0))


def group_of(key: Any, key_groups: int) -> int:
    return groups_by_slot(key_groups)[slot_of(plain(key))]


def record_keys(piece: Piece, declaration: Declaration) -> list[Any]:
    return [key[0] for key in piece.keys] if declaration.scoped else piece.keys


def narrowed(piece: Piece, kept: Iterable[bool]) -> Piece:
    places = [place for place, is_kept in enumerate(kept) if is_kept]
    return piece._replace(
        keys=[piece.keys[n] for n in places], values=[piece.values[n] for n in places]
    )


class SubtaskReader:
    def __init__(
        self, checkpoint: Checkpoint, operator: OperatorState, index: int, serializer: Serializer
    ) -> None:
        self.subtask: SubtaskState = operator.subtasks[index]
        self.loader = Loader(self.subtask.classes, serializer)
        self._checkpoint = checkpoint
        self._operator = operator
        self._groups = groups_of(index, len(operator.subtasks), operator.key_groups)

    def operator_state(self) -> dict[str, tuple[str, Any]]:
        block = self._checkpoint.operator_block(self.subtask)
        return self._loads(block) if block else {}

    def pieces(self, state: str | None = None) -> Iterator[Found]:
        """A piece that `continues` comes right behind the one that it continues."""
        return self._read(self._groups, lambda name: state in (None, name), MISSING)

    def pieces_of_key(self, key: Any) -> Iterator[Piece]:
        group = group_of(key, self._operator.key_groups)
        if any(map(is_at_clock_change, all_parts(key))):  # format 3 kept such keys elsewhere
            found = self.pieces()
        elif group in self._groups:
            found = self._read(range(group, group + 1), lambda name: True, key)
        else:
            return
        for _, piece, _ in found:
            keys = record_keys(piece, self.subtask.keyed_states[piece.name])
            yield narrowed(piece, [is_match(each, key) for each in keys])

    def _read(self, groups: range, wants: Callable[[str], bool], key: Any) -> Iterator[Found]:
        if not any(map(wants, self.subtask.keyed_states)):
            return
        if not self.subtask.database:
            yield from self._from_blocks(groups, wants, key)
            return
        with closing(DatabaseView(self._checkpoint, self.subtask)) as view:
            for name, pane in self._loads(view.get(CATALOG_KEY)):
                if wants(name) and name in self.subtask.keyed_states:
                    for group in groups:
                        rows = self._rows(view, group, name, pane, key)
                        yield from self._from_rows(view, group, name, pane, rows)

    def _from_blocks(
        self, groups: range, wants: Callable[[str], bool], key: Any
    ) -> Iterator[Found]:
        # The name of an enum's member is not in its pickle.
        members = {name for layout in self.subtask.classes.values() for name, _ in layout}
        is_searchable = members.isdisjoint(_texts_in(key))

        def may_match(pickled: bytes) -> bool:
            return not is_searchable or may_hold(pickled, key)

        for files in self._checkpoint.keyed_files(self.subtask, groups):
            yield from read_pieces(files, self._loads, wants, may_match)

    def _rows(
        self, view: DatabaseView, group: int, name: str, pane: Any, key: Any
    ) -> Iterable[Row]:
        table = group_prefix(group) + table_id(name, pane)
        declaration = self.subtask.keyed_states[name]
        if key is MISSING:
            return view.rows(table)
        if declaration.kind == "timers":  # they sort by time, and then by key
            starts = tuple(b"(" + start for start in _starts_of(key))
            return (
                row
                for row in view.rows(table)
                if row[0].startswith(starts, len(table) + _TIME_BYTES)
            )
        table += b"(" * declaration.scoped
        return chain.from_iterable(view.rows(table + start) for start in _starts_of(key))

    def _from_rows(
        self, view: DatabaseView, group: int, name: str, pane: Any, rows: Iterable[Row]
    ) -> Iterator[Found]:
        layout = layout_of(name, self.subtask.keyed_states[name].kind)
        piece, size = Piece(name, pane, [], []), 0
        part_sizes: list[int] = []

        def load_part(data: bytes) -> Any:
            part_sizes.append(len(data))
            return self._loads(data)

        for _, data in rows:
            key, value = self._loads(data)
            if layout:
                collection = layout(None, key)  # type: ignore[arg-type]  # only writing needs one
                collection.load(value)
                parts = collection.pieces(view, load_part)
                if collection.parts():
                    part_sizes.append(len(data))
                    for number, part in enumerate(parts):
                        more = Piece(name, pane, [key], [part], continues=number > 0)
                        yield Found(group, more, sum(part_sizes))
                        part_sizes.clear()
                    continue
                value = next(parts, [])
                for part in parts:
                    value += part
            piece.keys.append(key)
            piece.values.append(value)
            if (size := size + len(data)) > _PIECE_BYTES:
                yield Found(group, piece, size)
                piece, size = Piece(name, pane, [], []), 0
        if piece.keys:
            yield Found(group, piece, size)

    def _loads(self, data: bytes) -> Any:
        try:
            return self.loader.loads(data)
        except Exception as error:
            raise RestoreError(
                f"the state of {self._operator.name!r} cannot be loaded: "
                f"{type(error).__name__}: {error}"
            ) from error


def _texts_in(key: Any) -> list[str]:
    if isinstance(key, tuple):
        return [text for part in key for text in _texts_in(part)]
    return [key] if isinstance(key, str) else []


def _starts_of(key: Any) -> list[bytes]:
    """How the encoding starts of each key that may match. None is the start of another."""
    key = plain(key)
    starts = {b"c", b"r"}  # an instance of a class, and a Row
    if isinstance(key, tuple):
        before = b"("
        for part in key:
            starts.update(before + each for each in _starts_of(part) if each != canonical(part))
            before += canonical(part)
    ordered = sorted({*starts, canonical(key)})
    return [a for a in ordered if not any(a != b and a.startswith(b) for b in ordered)]

"""The blocks in which a checkpoint holds keyed state. Each has entries of one key group."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from headrace._engine.core.errors import RestoreError


class Piece(NamedTuple):
    """Entries of one state and pane. If it `continues`, its lists or maps add to earlier ones."""

    name: str
    pane: Any
    keys: list[Any]
    values: list[Any]
    continues: bool = False

    def as_block(self, dumps: Callable[[Any], bytes]) -> bytes:
        """What `pieces_of` reads."""
        pickled = dumps((self.keys, self.values))
        return dumps([(self.name, self.pane, pickled, *[True] * self.continues)])


def pieces_of(block: bytes, loads: Callable[[bytes], Any]) -> Iterator[Piece]:
    for name, pane, pickled, *continues in loads(block):
        try:
            keys, values = loads(pickled)
        except Exception as error:
            raise RestoreError(f"the state {name!r} cannot be restored: {error}") from error
        yield Piece(name, pane, keys, values, *continues)

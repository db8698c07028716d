"""Keys and values as RocksDB's bytes. All of this is part of the checkpoint format.

A row's key is a prefix of ten bytes and a rest. The prefix is the key group, then the id of a table
or of a part, which holds some of a large list or map. The rest is the key's canonical bytes.
Those cannot be read back, so a row's value has the key too.
"""

import io
import os
import pickle
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

from headrace._engine.core.arguments import shorten
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.stored_names import MOVED
from headrace._engine.state.keys import canonical
from headrace._engine.state.serializer import PROTOCOL, Serializer
from headrace._engine.state.tables import unpicklable

PREFIX_BYTES = 10
MAX_BYTES = 2**31
CATALOG_KEY = b"\xff" * PREFIX_BYTES
_PLAIN = frozenset({int, float, str, bytes, bool, type(None)})
_TIME_OFFSET = 2**64
_MOVED_FROM = {name.partition(":")[0].encode() for name in MOVED}


def group_prefix(group: int) -> bytes:
    return group.to_bytes(2)


def table_id(name: str, pane: Any) -> bytes:
    return blake2b(canonical((name, pane)), digest_size=PREFIX_BYTES - 2).digest()


def new_part(group: bytes) -> bytes:
    """Random, so that parts from several subtasks can meet in one database."""
    return group + os.urandom(PREFIX_BYTES - 2)


def sortable_time(timestamp: int) -> bytes:
    """Times far past the ends of a 64-bit clock sort as one."""
    return (min(max(timestamp, -_TIME_OFFSET), _TIME_OFFSET) + _TIME_OFFSET).to_bytes(9)


class Codec:
    """Pickles one small value after another, for much less than a new pickler each would cost."""

    def __init__(self, serializer: Serializer) -> None:
        self._serializer = serializer
        self._renew()

    def _renew(self) -> None:
        self._buffer = io.BytesIO()
        self._pickler = self._serializer.pickler(self._buffer)

    def dumps(self, state: str, key: Any, value: Any) -> bytes:
        try:
            if type(value) in _PLAIN and type(key) in _PLAIN:
                data = pickle.dumps((key, value), PROTOCOL)
            else:
                data = self._dumps((key, value))
        except Exception as error:
            self._renew()
            raise unpicklable(state, [key, value], error) from None
        if len(data) > MAX_BYTES:
            raise too_large(state, key, len(data))
        return data

    def _dumps(self, row: Any) -> bytes:
        pickle.Pickler.dump(self._pickler, row)
        data = self._buffer.getvalue()
        if len(data) > 4096:  # a memo that has grown is slow to clear from then on
            self._renew()
        else:
            self._pickler.clear_memo()
            self._buffer.seek(0)
            self._buffer.truncate()
        return data

    def loads(self, data: bytes) -> Any:
        """`(key, value)`."""
        return self._serializer.loads(data) if _needs_serializer(data) else pickle.loads(data)

    def loads_for(self, rows: list[bytes | None]) -> Callable[[bytes], Any]:
        """The quickest `loads` that can read all of these rows."""
        return self.loads if _needs_serializer(b"".join(filter(None, rows))) else pickle.loads


def _needs_serializer(data: bytes) -> bool:
    """Whether the pickle may name a class of the script's, or one of ours that has moved."""
    return pickle.STACK_GLOBAL in data and (
        b"_script_class" in data or any(module in data for module in _MOVED_FROM)
    )


def too_large(state: str, key: Any, size: int) -> BadRecordError:
    shown = shorten(key[:120] if isinstance(key, (str, bytes)) else key)
    return BadRecordError(
        f"the state {state!r} cannot take {size:,} bytes under the key {shown}: RocksDB holds at "
        f"most {MAX_BYTES:,} in one key or value. Split it over a ListState or a MapState, which "
        "have no limit"
    )

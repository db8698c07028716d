"""Remembers which pickle each copy of a script's function or class came from.

Python sends a function to another process by its name in `__main__`, where a worker's copy is not.
A `Ticket` stands in for that name. A process that is forked from a worker has the same copies, and
any other loads the same pickles when it first needs them.
"""

import os
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple


class Ticket(NamedTuple):
    shipment: bytes
    place: int


class Shipment:
    """One loading of a job's table of classes, or of one of its operators."""

    def __init__(self, data: bytes, table: "Shipment | None", key: bytes | None = None) -> None:
        self.data = data
        self.table = table
        self.key = key or os.urandom(12)
        self._copies: list[Callable[[], Any]] = []

    def __reduce__(self) -> Any:
        return Shipment, (self.data, self.table, self.key)

    def deliver(self, copies: list[Any]) -> None:
        """The shipment is remembered for as long as one of its copies lives."""
        self._copies = [weakref.ref(each) for each in copies]
        _BY_KEY[self.key] = self
        for place, each in enumerate(copies):
            _BY_COPY[each] = self, place


_BY_KEY = weakref.WeakValueDictionary[bytes, Shipment]()
_BY_COPY = weakref.WeakKeyDictionary[Any, tuple[Shipment, int]]()


def ticket_for(definition: Any) -> Ticket | None:
    """None unless it is a copy of a script's function or class."""
    found = _BY_COPY.get(definition)
    return Ticket(found[0].key, found[1]) if found else None


def copy_for(ticket: Ticket) -> Any:
    """None if this process does not have it."""
    shipment = _BY_KEY.get(ticket.shipment)
    return shipment._copies[ticket.place]() if shipment else None


def delivered() -> list[Shipment]:
    return [each for reference in _BY_KEY.valuerefs() if (each := reference())]

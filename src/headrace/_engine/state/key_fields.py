"""The fields of a record that its key is made of.

A checkpoint notes them for an operator's first record. They are only names and positions, and hold
none of the record's data. If an edited key selector takes other fields, no saved key means what it
did, although the keys may still have the same type.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

from headrace._engine.core.row import Row

KeyFields: TypeAlias = Sequence[Sequence[str | int]]
"""For each part of a key, the names or positions of the fields that are equal to it."""

_MAX_EQUAL_FIELDS = 16
"""More say nothing of the key, as in a long list of zeros."""


def key_fields_of(key: Any, record: Any) -> KeyFields:
    fields = _fields_of(record).items()
    equal = [
        [name for name, value in fields if type(value) is type(part) and value == part]
        for part in (key if type(key) is tuple else (key,))
    ]
    return [names if len(names) <= _MAX_EQUAL_FIELDS else [] for names in equal]


def _fields_of(record: Any) -> dict[str | int, Any]:
    if isinstance(record, dict):
        return {name: value for name, value in record.items() if type(name) is str}
    if isinstance(record, (list, tuple, Row)):
        names = getattr(record, "_fields", None) or range(len(record))
        return dict(zip(names, record, strict=False))
    if dataclasses.is_dataclass(record):
        return {each.name: getattr(record, each.name, None) for each in dataclasses.fields(record)}
    return dict(getattr(record, "__dict__", {}))


def other_field(saved: KeyFields, key: Any, record: Any) -> str | None:
    """The reason why this key plainly comes from other fields than the saved ones, or None."""
    now, present = key_fields_of(key, record), _fields_of(record)
    if len(now) != len(saved):
        return None
    for place, (old, new) in enumerate(zip(saved, now, strict=True)):
        if not old or not {*old} <= present.keys() or not {*old}.isdisjoint(new):
            continue
        if new:
            return f"the saved keys are from the field {old[0]!r}, but the job now takes {new[0]!r}"
        if any(old[0] in each and old[0] not in was for each, was in zip(now, saved, strict=True)):
            return f"the field {old[0]!r} is part {place} of the saved keys, and is now another"
    return None

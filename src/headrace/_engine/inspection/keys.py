"""A key as someone asks for it, who may not have its class."""

import ast
import dataclasses
import datetime
import pickle
import struct
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row
from headrace._engine.inspection.stand_ins import SavedObject
from headrace._engine.state.keys import all_parts, name_of_member, parts_of

_CALLS: dict[str, Any] = {
    "date": datetime.date,
    "datetime": datetime.datetime,
    "Decimal": Decimal,
    "UUID": UUID,
}
_OTHER_NUMBERS = b"decimal", b"fractions", b"numpy"


def parse_key(text: str) -> Any:
    """From a Python literal, in which a few well-known classes may be called."""
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, ArithmeticError):
        raise BadRecordError(
            f"{text!r} is not a literal such as 42, ('weir', 7), date(2024, 1, 31) or UUID('...')"
        ) from None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Tuple(items):
            return tuple(map(_value, items))
        case ast.Call(ast.Name(name), arguments, []) if name in _CALLS:
            return _CALLS[name](*map(_value, arguments))
    return ast.literal_eval(node)


def plain(key: Any) -> Any:
    """A key in the same key group, without classes: a tuple of fields, or a member's name."""
    if isinstance(key, SavedObject):
        if key._was_called and "name" in key.fields:
            return key.fields["name"]
        return plain(tuple(key.fields.values()))
    if isinstance(key, Enum) and not isinstance(key, (int, float, str, bytes)):
        return name_of_member(key)
    if isinstance(key, (tuple, Row)) or dataclasses.is_dataclass(key):
        return tuple(map(plain, parts_of(key)))
    return key


def has_stand_in(key: Any) -> bool:
    return any(isinstance(part, SavedObject) for part in all_parts(key))


def is_match(saved: Any, wanted: Any) -> bool:
    """A plain key stands for any class with those fields. A key with a class is exact."""
    if saved == wanted:
        return True
    if type(saved) is str or type(saved) is int:
        return False
    if isinstance(saved, tuple) and isinstance(wanted, tuple):
        return len(saved) == len(wanted) and all(map(is_match, saved, wanted))
    if isinstance(saved, SavedObject):  # the value is all that is known of a mixed-in enum
        is_member = saved._was_called and saved.fields.get("value", saved) == wanted
        return bool(is_member or plain(saved) == plain(wanted))
    return bool(plain(saved) == wanted)


def may_hold(pickled: bytes, key: Any) -> bool:
    """False only if the key is not in the pickle. Searching bytes is far quicker than loading."""
    if type(key) is tuple:
        return all(may_hold(pickled, part) for part in key)
    if type(key) is str:
        return key.encode("utf-8", "surrogatepass") in pickled
    if type(key) is int and 1 < abs(key) < 2**1000:
        forms = pickle.dumps(key, 2)[2:-1], struct.pack(">d", key), *_OTHER_NUMBERS
        return any(form in pickled for form in forms)
    return True

"""The types of the native tier. A type says which Python values fit it, and their layout in words.

Types are learnt from values (`type_of`), and `join` widens two of them to one that both fit.
`NEVER` has no values, and is where widening starts.

- A type is exact: a value that is made again from its words has the same class, the same fields and
  the same order of keys. So a bool is no int here, and a subclass does not fit its base.
- Equal types are one object, also after pickling, so they are compared with `is`.
- A union is a tag, then the words of each alternative, which are 0 for all but one. So every string
  and list lies at a fixed place, and nothing that copies or compares words needs to read a tag.
- The alternatives are sorted, so that the order in which a worker met them does not change a tag.
- Width, depth and the number of alternatives are limited. Past a limit, a list or a dict gets one
  type for all its items where it can, and any other value raises `NoNativeType`.
"""

import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import cache, reduce
from types import (
    FunctionType,
    MethodDescriptorType,
    WrapperDescriptorType,
)
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.row import Row, RowKind
from headrace._engine.effects.classes import (
    FIELD_DESCRIPTORS,
    is_descriptor,
    is_generated,
    is_special,
    own_members,
    package_of,
)
from headrace._engine.effects.nodes import namespace_of
from headrace._engine.native.library.decimals import MAX_DIGITS, MAX_EXPONENT
from headrace._engine.native.library.objects import ABSENT, MAX_PAIRS
from headrace._engine.native.plain_classes import hashes_plainly as hashes_plainly
from headrace._engine.native.plain_classes import is_named_tuple as is_named_tuple
from headrace._engine.native.plain_classes import is_plain_class as is_plain_class
from headrace._engine.native.plain_classes import slots_of as slots_of

MIN_INT, MAX_INT = -(2**63), 2**63 - 1
DICTS = dict, Counter, defaultdict, OrderedDict
FACTORIES = int, float, str, bool, list, set, dict, Counter, Decimal
"""The factories that a `defaultdict` may have in a record or in state."""
Factory = type | int | None
"""One of those, or the number that one compiler has given to any other."""
_MAX_WORDS = 512
_MAX_ALTERNATIVES = 24
_MANY_KEYS = 48
_MAX_DEPTH = 8
_MAX_FIXED_LIST = 16
_NEVER_CALLED_BY_BUILTINS = {"__init__", "__new__", "__new_member__", "__post_init__", "__call__"}
_NEVER_CALLED_BY_BUILTINS |= {"__annotate__", "__annotate_func__", "__init_subclass__"}


class NoNativeType(Exception):
    """No type fits. The argument says what the value is."""


class Kind(NamedTuple):
    """The class of a struct, and the names of its items if they have any."""

    cls: type
    names: tuple[str, ...] | None = None
    row_kind: RowKind = RowKind.INSERT


class Type:
    """Equal types are one object."""

    width: int
    has_pointers: bool
    _arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _interned, (type(self), *self._arguments)


@cache
def _interned(cls: type[Type], *arguments: Any) -> Any:
    type_ = cls(*arguments)
    type_._arguments = arguments
    if type_.width > _MAX_WORDS:
        raise NoNativeType(f"a value of more than {_MAX_WORDS} words")
    return type_


class Atom(Type):
    def __init__(self, cls: type) -> None:
        self.cls = cls
        self.has_pointers = cls in (str, bytes)
        self.width = {str: 2, bytes: 2, datetime: 2, Decimal: 3}.get(cls, 1)

    def __repr__(self) -> str:
        return self.cls.__name__


class Zoned(Atom):
    """A datetime in one `ZoneInfo`. It has a third word, for `fold`."""

    def __init__(self, zone: ZoneInfo) -> None:
        super().__init__(datetime)
        self.zone, self.width = zone, 3

    def __repr__(self) -> str:
        return f"datetime[{self.zone.key}]"


class Opaque(Atom):
    """The address of a Python object, which compiled code can only hand back to Python."""

    def __repr__(self) -> str:
        return "object"


class WholeDocumentNeeded(Exception):
    """The chain must be planned anew. The argument, if any, is a key that a document lacks."""


class Document(Opaque):
    """A JSON object as its text, and then the `kept` fields. `native.projection` has the theory.

    The text is that of the outermost object, which had the `sampled` type, and `path` leads from
    there to this one. Only a type that `is_boxable` has a descriptor, and no compiled value is so.
    """

    def __init__(
        self, sampled: Type, kept: "Struct", path: tuple[str, ...], is_boxable: bool
    ) -> None:
        super().__init__(Document)
        self.sampled, self.kept, self.path, self.is_boxable = sampled, kept, path, is_boxable
        self.width, self.has_pointers = 2 + kept.width, True

    def __repr__(self) -> str:
        return f"json{list(self.path)} with {self.kept}"


class Only(Type):
    """One object, such as None or a member of an enum."""

    width, has_pointers = 0, False

    def __init__(self, cls: type, value: Any) -> None:
        self.cls, self.value = cls, value

    def __repr__(self) -> str:
        """This runs none of the code of a user's enum."""
        is_member = issubclass(self.cls, Enum)
        return f"{self.cls.__name__}.{self.value._name_}" if is_member else repr(self.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return only, (self.value,)


class Struct(Type):
    """A tuple, a Row, an object, a dict with known keys or a list of known length."""

    def __init__(self, kind: Kind, items: tuple[Type, ...]) -> None:
        self.kind, self.items, self.cls = kind, items, kind.cls
        self.width = sum(item.width for item in items)
        self.has_pointers = any(item.has_pointers for item in items)

    def __repr__(self) -> str:
        labels = [f"{name}: " for name in self.kind.names or ()] or [""] * len(self.items)
        change = "" if self.kind.row_kind is RowKind.INSERT else self.kind.row_kind
        return f"{change}{self.cls.__name__}({', '.join(map('{}{}'.format, labels, self.items))})"


class ListOf(Type):
    """A list of any length. Its words are the items' address, their number, and its capacity.

    A dict whose keys vary, or a set, is a list of pairs with another `cls`.
    """

    width, has_pointers = 3, True

    def __init__(self, item: Type, cls: type, factory: Factory = None) -> None:
        self.item, self.cls, self.factory = item, cls, factory
        self.is_mapping = cls is not list

    def __repr__(self) -> str:
        return f"{self.cls.__name__}[{self.item}]"


class Union(Type):
    def __init__(self, alternatives: tuple[Type, ...]) -> None:
        self.alternatives = alternatives
        self.width = 1 + sum(each.width for each in alternatives)
        self.has_pointers = any(each.has_pointers for each in alternatives)

    def __repr__(self) -> str:
        return " | ".join(map(repr, self.alternatives)) or "nothing"


ATOMS: dict[type, Atom] = {
    cls: _interned(Atom, cls)
    for cls in (int, float, bool, str, bytes, datetime, date, timedelta, Decimal)
}
INT, FLOAT, BOOL, STR, BYTES, DATETIME, DATE, TIMEDELTA, DECIMAL = ATOMS.values()
OPAQUE: Opaque = _interned(Opaque, object)
NEVER: Union = _interned(Union, ())
TUPLE, LIST, DEQUE = Kind(tuple), Kind(list), Kind(deque)
_ONLY: dict[tuple[type, Any], Only] = {}


def only(value: Any) -> Only:
    cls = type(value)
    key = cls, id(value) if issubclass(cls, Enum) else value  # an enum may define equality
    if key not in _ONLY:
        _ONLY[key] = Only(cls, value)
    return _ONLY[key]


NONE, MISSING = only(None), only(ABSENT)


def zoned(zone: ZoneInfo) -> Zoned:
    type_: Zoned = _interned(Zoned, zone)
    return type_


def struct(kind: Kind, items: Iterable[Type]) -> Struct:
    type_: Struct = _interned(Struct, kind, tuple(items))
    return type_


def document(
    sampled: Type, kept: Type, path: tuple[str, ...] = (), is_boxable: bool = False
) -> Document:
    type_: Document = _interned(Document, sampled, kept, path, is_boxable)
    return type_


@cache
def boxable(type_: Type) -> Type:
    """The same layout, in which Python may make objects of the documents."""

    def part(each: Any) -> Any:
        if type(each) is tuple:
            return tuple(map(part, each))
        return boxable(each) if isinstance(each, Type) else each

    if isinstance(type_, Document):
        return document(type_.sampled, type_.kept, type_.path, is_boxable=True)
    if not any(isinstance(each, Document) for each in types_in(type_)):
        return type_
    cls: Any = type(type_)
    twin: Type = _interned(cls, *map(part, type_._arguments))
    return twin


def tuple_of(*items: Type) -> Struct:
    return struct(TUPLE, items)


def list_of(item: Type) -> ListOf:
    return pairs_of(item, list)


def pairs_of(pair: Type, cls: Any, factory: Factory = None) -> ListOf:
    if cls is defaultdict and factory is None:
        factory = int
    type_: ListOf = _interned(ListOf, pair, cls, factory)
    return type_


def alternatives(type_: Type) -> tuple[Type, ...]:
    return type_.alternatives if isinstance(type_, Union) else (type_,)


def fits(narrow: Type, wide: Type) -> bool:
    return narrow is wide or join(narrow, wide) is wide


def join_all(types: Iterable[Type]) -> Type:
    joined: Type = NEVER
    return reduce(join, types, joined)


@cache
def join(first: Type, second: Type) -> Type:
    """The narrowest type that both fit."""
    found = list(alternatives(first))
    for new in alternatives(second):
        if new not in found:
            for index, old in enumerate(found):
                if merged := _merged(old, new):
                    found[index] = merged
                    break
            else:
                found.append(new)
    dicts = [each for each in found if getattr(each, "cls", None) is dict]
    # Dicts whose keys come in many orders have data for keys, not fields.
    are_many = len(dicts) > 1 and sum(each.width for each in dicts) > _MAX_WORDS // 2
    if dicts and (are_many or len(found) > _MAX_ALTERNATIVES or ListOf in map(type, dicts)):
        found = [each for each in found if each not in dicts]
        found.append(pairs_of(join_all(map(item_type, dicts)), dict))
    if len(found) > _MAX_ALTERNATIVES:
        raise NoNativeType("a value of too many different types")
    if len(found) == 1:
        return found[0]
    # Sorted, so that workers which met the values in another order agree.
    union: Union = _interned(Union, tuple(sorted(found, key=repr)))
    return union


def _merged(old: Any, new: Any) -> Type | None:
    if old.cls is not new.cls or not isinstance(old, (Struct, ListOf)):
        return None
    if isinstance(old, Struct) and isinstance(new, Struct):
        if old.kind == new.kind and len(old.items) == len(new.items):
            return struct(old.kind, map(join, old.items, new.items))
        if old.cls is dict and (names := merged_names(old.kind.names, new.kind.names)):
            fewer, more = sorted([len(old.items), len(new.items)])
            if len(names) > max(more, 4 * fewer, _MANY_KEYS):  # so its keys are data, not fields
                return pairs_of(join(item_type(old), item_type(new)), dict)
            ours, theirs = (dict(zip(s.kind.names or (), s.items, strict=True)) for s in (old, new))
            items = (join(ours.get(name, MISSING), theirs.get(name, MISSING)) for name in names)
            return struct(Kind(dict, names), items)
        if old.cls is not list:
            return None
    if (factory := getattr(old, "factory", None)) != getattr(new, "factory", None):
        return None
    return pairs_of(join(item_type(old), item_type(new)), old.cls, factory)


def item_type(type_: Any) -> Type:
    """The type that all items of a list fit, or all pairs of a dict."""
    if isinstance(type_, ListOf):
        return type_.item
    if type_.cls is not dict:
        return join_all(type_.items)
    values = join_all(s for item in type_.items for s in alternatives(item) if s is not MISSING)
    return NEVER if values is NEVER else tuple_of(STR, values)


def merged_names(first: Any, second: Any) -> tuple[str, ...] | None:
    """An order of all the keys in which both dicts keep their own, if there is one."""
    if [name for name in first if name in second] != [name for name in second if name in first]:
        return None
    names, place = list(first), len(first)
    for name in reversed(second):
        if name in first:
            place = names.index(name)
        else:
            names.insert(place, name)
    return tuple(names)


def pointers(type_: Type, first: int = 0) -> Iterator[tuple[int, Type]]:
    """The strings and lists in a type, each with the number of its first word."""
    if isinstance(type_, (Struct, Union)):
        first += isinstance(type_, Union)
        for item in type_.items if isinstance(type_, Struct) else type_.alternatives:
            yield from pointers(item, first)
            first += item.width
    elif type_.has_pointers:
        yield first, type_


def is_mutable(cls: type) -> bool:
    """Whether a struct or a list of this class can be changed."""
    return not issubclass(cls, (tuple, re.Match))


def is_unchanging(type_: Type) -> bool:
    """Whether it has only atoms, single objects and tuples of these."""
    return all(
        issubclass(each.cls, tuple) and all(map(is_unchanging, each.items))
        if isinstance(each, Struct)
        else not isinstance(each, (ListOf, Opaque))
        for each in alternatives(type_)
    )


def types_in(type_: Type) -> Iterator[Type]:
    """The type, and all that are part of it."""
    yield type_
    parts: Sequence[Type] = getattr(type_, "items", ()) or getattr(type_, "alternatives", ())
    for part in [type_.item] if isinstance(type_, ListOf) else parts:
        yield from types_in(part)


@cache
def classes_in(type_: Type) -> frozenset[type]:
    return frozenset(each.cls for each in types_in(type_) if not isinstance(each, Union))  # type: ignore[attr-defined]


def is_plain_key(type_: Type) -> bool:
    """Whether a look-up by its hash finds just what a search with built-in equality does."""
    return is_unchanging(type_) and all(map(hashes_plainly, classes_in(type_)))


def has_code(type_: Struct | Only) -> bool:
    """Whether a builtin that is given such an object could run the user's code."""
    names = type_.kind.names or () if isinstance(type_, Struct) else ()
    return any(
        (name in names and is_descriptor(member) and type(member) not in FIELD_DESCRIPTORS)
        or (is_special(name) and name not in _NEVER_CALLED_BY_BUILTINS and _is_code(member))
        for name, member in own_members(type_.cls)
    )


def _is_code(member: Any) -> bool:
    if type(member) is FunctionType:
        return not (is_generated(member) or package_of(member) == "enum")
    is_builtin = type(member) in (*FIELD_DESCRIPTORS, MethodDescriptorType, WrapperDescriptorType)
    return not is_builtin and (callable(member) or is_descriptor(member))


def is_fixed_offset(zone: Any) -> bool:
    is_nameless = type(zone) is timezone and len(zone.__getinitargs__()) == 1  # type: ignore[attr-defined]
    return is_nameless and not zone.utcoffset(None).microseconds


def is_shared_zone(zone: Any) -> bool:
    """Whether it is the one `ZoneInfo` that its name stands for, also in another process."""
    try:
        return type(zone) is ZoneInfo and ZoneInfo(zone.key) is zone
    except (TypeError, KeyError, ValueError, OSError):  # it was read from a file
        return False


def decimal_parts(number: Decimal) -> tuple[int, tuple[int, ...], int]:
    """Return a decimal's sign, digits and exponent. Raises if it has no native type."""
    sign, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int):
        raise NoNativeType("a Decimal that is not finite")
    if len(digits) > MAX_DIGITS or abs(exponent) > MAX_EXPONENT:
        raise NoNativeType(f"a Decimal of more than {MAX_DIGITS} digits")
    return sign, digits, exponent


def parts_of(value: Any) -> tuple[Kind, list[Any]] | None:
    """A value's kind and items, if it could be a struct."""
    cls: Any = type(value)
    if cls is tuple or cls is list:
        return Kind(cls), list(value)
    if cls is dict:
        if len(value) > MAX_PAIRS or not all(type(k) is str and k.isprintable() for k in value):
            return None
        return Kind(dict, tuple(value)), list(value.values())
    if cls is Row and type(value._row_kind) is RowKind:
        names = value._fields
        if names is None or [*map(type, names)] == [str] * len(value):
            kind = Kind(Row, None if names is None else tuple(names), value._row_kind)
            return kind, list(value._values)
    elif is_named_tuple(cls):
        items = [*tuple.__iter__(value)]
        if len(items) == len(cls._fields) and not namespace_of(value):
            return Kind(cls, cls._fields), items
    elif is_plain_class(cls):
        if cls.__dictoffset__ and all(type(name) is str for name in vars(value)):
            return Kind(cls, tuple(vars(value))), list(vars(value).values())
        if not cls.__dictoffset__ and all(hasattr(value, name) for name in slots_of(cls)):
            return Kind(cls, slots_of(cls)), [getattr(value, name) for name in slots_of(cls)]
    return None


def is_single(value: Any) -> bool:
    """Whether the value is the only one of its type, as None or a member of an enum is."""
    is_member = issubclass(type(value), (Enum, OutputTag))
    return value is None or value is ABSENT or is_member or is_shared_zone(value)


def type_of(value: Any, depth: int = 0) -> Type:
    cls = type(value)
    if cls is int and not MIN_INT <= value <= MAX_INT:
        raise NoNativeType("an integer of more than 64 bits")
    if cls is datetime and is_shared_zone(value.tzinfo):
        return zoned(value.tzinfo)
    if cls is datetime and (
        value.fold or not (value.tzinfo is None or is_fixed_offset(value.tzinfo))
    ):
        raise NoNativeType("a datetime whose time zone is neither a fixed offset nor a ZoneInfo")
    if cls is Decimal:
        decimal_parts(value)
    if cls in ATOMS:
        return ATOMS[cls]
    if is_single(value):
        return only(value)
    if cls is deque:
        item = join_all(dict.fromkeys(type_of(each, depth + 1) for each in value))
        if is_unchanging(item):
            return struct(DEQUE, [list_of(item), type_of(value.maxlen)])
    if depth < _MAX_DEPTH and (parts := parts_of(value)):
        if cls is list and len(value) > _MAX_FIXED_LIST:
            return list_of(join_all(dict.fromkeys(type_of(item, depth + 1) for item in value)))
        items = [type_of(item, depth + 1) for item in parts[1]]
        if cls is not dict or sum(item.width for item in items) <= _MAX_WORDS:
            return struct(parts[0], items)
    if depth < _MAX_DEPTH and cls in (*DICTS, set):
        pairs = dict.fromkeys(type_of(pair, depth + 1) for pair in listed_pairs(value))
        return pairs_of(join_all(pairs), cls, getattr(value, "default_factory", None))
    raise NoNativeType(f"a {cls.__name__}")


def listed_pairs(mapping: Any) -> list[tuple[Any, Any]]:
    """List the pairs of a dict or a set. Those of a set have None for their values."""
    factory = getattr(mapping, "default_factory", int)
    if not any(factory is each for each in FACTORIES) or getattr(mapping, "__dict__", None):
        raise NoNativeType(f"a {type(mapping).__name__} with a factory or attributes of its own")
    return [(each, None) for each in mapping] if type(mapping) is set else list(mapping.items())

"""Loading state whose classes have changed since it was written.

Pickle would give an instance the attributes that it had, whatever its class has now. So a pickle
that names a changed class is loaded again by Python's slow unpickler, which lets each instance be
fitted as it is built, before anything hashes it.
"""

import dataclasses
import inspect
import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, Flag
from functools import cache, reduce
from numbers import Number
from operator import or_
from typing import Any, ClassVar, NamedTuple

from headrace._engine.core.arguments import shorten
from headrace._engine.state.class_layouts import (
    ClassLayouts,
    FindsUsersClasses,
    is_named_tuple,
    layout_of,
)
from headrace._engine.state.outlines import ANY, Outline, fits, outline_of
from headrace._engine.state.serializer import Migration, Serializer, SlotsUnpickler

_USUAL: dict[int, Any] = SlotsUnpickler.dispatch
_BLANKABLE = Number, str, bytes, list, tuple, dict, set, frozenset
_ANNOTATED: dict[str, Outline] = {
    **dict.fromkeys(("int", "float", "bool", "Decimal"), "number"),
    "str": "text",
    "bytes": "bytes",
    "list": ["list", ANY],
    "dict": ["dict", ANY, ANY],
}


class _ChangedError(Exception):
    pass


class _Gone:
    """Stands for a class that the job no longer defines, until its migration has run."""


class FieldMisfit(NamedTuple):
    """Unless the values are lost, they are kept in a field that has another type now."""

    is_loss: bool
    reason: str
    advice: str


class Evolution:
    """`layouts` are those that the checkpoint noted."""

    def __init__(self, serializer: Serializer, layouts: ClassLayouts) -> None:
        self.has_fitted = False
        """Whether any pickle so far needed the slow way."""
        self.misfits: dict[str, FieldMisfit] = {}
        """By `Class.field`: the fields whose saved values have no place in the class now."""
        self.migrated: set[str] = set()
        """The classes whose migration has run."""
        self._serializer = serializer
        self._layouts = layouts
        self._names: dict[type, str] = {}
        self.find = cache(self._find)

    def has_changes(self) -> bool:
        """Whether some noted class has changed, used in this state or not."""
        try:
            return any(self.find(name) in self._names for name in self._layouts)
        except pickle.UnpicklingError:
            return True

    def may_misfit(self) -> bool:
        """Whether a change may leave some value without a place, or has a migration to run."""
        try:
            kinds = [kind for kind in map(self.find, self._layouts) if kind in self._names]
        except pickle.UnpicklingError:
            return True
        return not all(map(self._takes_every_value, kinds))

    def _takes_every_value(self, kind: type) -> bool:
        name = self._names[kind]
        if self._has_only_moved(kind):
            return True
        if self._migration(name) or not (dataclasses.is_dataclass(kind) or is_named_tuple(kind)):
            return False
        old = self.old_fields(kind)
        has_defaults = all(default for n, default in _defaults(kind).items() if n not in old)
        return has_defaults and all(each in layout_of(kind) for each in self._layouts[name])

    def _has_only_moved(self, kind: type) -> bool:
        name = self._names[kind]
        return kind.__qualname__ == _short(name) and self._layouts.get(name) == layout_of(kind)

    def forget_findings(self) -> None:
        self.misfits.clear()
        self.migrated.clear()

    def loads(self, data: bytes) -> Any:
        with suppress(_ChangedError, AttributeError):  # for the second, see SlotsUnpickler
            quick = _QuickUnpickler(io.BytesIO(data))
            quick.find = self._find_unchanged
            return quick.load()
        self.has_fitted = True
        fitting = _FittingUnpickler(io.BytesIO(data))
        fitting.evolution, fitting.find, fitting.places = self, self.find, {}
        return fitting.load()

    def is_changed(self, kind: Any) -> bool:
        return isinstance(kind, type) and kind in self._names

    def _find(self, name: str) -> Any:
        try:
            kind = self._serializer.class_named(name)
        except pickle.UnpicklingError as error:
            if not self._migration(name):
                raise pickle.UnpicklingError(f"{error}. Put it back, or {_advice(name)}") from None
            kind = type(name, (_Gone,), {})
        if isinstance(kind, type) and self._has_changed(name, kind):
            self._names[kind] = name
        return kind

    def _find_unchanged(self, name: str) -> Any:
        if self.is_changed(kind := self.find(name)):
            raise _ChangedError
        return kind

    def _has_changed(self, name: str, kind: Any) -> bool:
        if _Gone in kind.__mro__:
            return True
        if name not in self._layouts:
            return False
        return self._layouts[name] != layout_of(kind) or self._serializer.name_of(kind) != name

    def _migration(self, name: str) -> Migration | None:
        migrations = self._serializer.migrations
        return migrations.get(name) or migrations.get(_short(name))

    def old_fields(self, kind: type) -> list[str]:
        return [field for field, _ in self._layouts.get(self._names[kind], ())]

    def by_name(self, kind: Any, state: Any) -> dict[str, Any] | None:
        """An instance's pickled state as fields, or None if it has a form of the class's own."""
        if isinstance(state, dict):
            return state
        if isinstance(state, tuple) and len(state) == 2 and isinstance(state[1], dict):  # slots
            return {**(state[0] or {}), **state[1]}
        return self.by_place(kind, state) if isinstance(state, list) else None

    def by_place(self, kind: Any, values: Any) -> dict[str, Any]:
        return dict(zip(self.old_fields(kind), values, strict=False))

    def migration_for(self, kind: type, fields: dict[str, Any]) -> Callable[[], Any] | None:
        name = self._names[kind]
        if not (migration := self._migration(name)) or self._has_only_moved(kind):
            return None
        self.migrated.add(_short(name))
        return lambda: _migrated(name, migration, fields)

    def fitted(self, kind: Any, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields of a dataclass or a named tuple, with what it has gained and lost."""
        defaults = _defaults(kind)
        old = self.old_fields(kind)
        has_room = bool(kind.__dictoffset__) and not is_named_tuple(kind)
        extras = {n: v for n, v in fields.items() if has_room and n not in old}
        fitted = {}
        for field, default in defaults.items():
            if field in fields:
                fitted[field] = fields[field]
            elif default:
                fitted[field] = default()
            elif field not in old:
                name = self._names[kind]
                raise pickle.UnpicklingError(
                    f"the class {_short(name)} has gained the field {field!r}, which has no "
                    f"default. Give it one, or {_advice(name)}"
                )
        self.note_misfits(kind, fields)
        return fitted | extras

    def note_misfits(self, kind: Any, fields: dict[str, Any]) -> None:
        """A field that is lost while it holds only zeros and the like loses nothing, unless the
        class has also gained one, which may be the same field under a new name."""
        name, now = self._names[kind], {each[0]: each[1] for each in layout_of(kind)}
        was = {each[0]: each[1] for each in self._layouts[name]}
        has_gained = bool(now.keys() - was.keys())
        for field in (each for each in was if fields.get(each) is not None):
            value, path = fields[field], f"{_short(name)}.{field}"
            if path in self.misfits:
                continue
            if field not in now:
                is_blank = isinstance(value, _BLANKABLE) and not value and not has_gained
                problem = not (is_blank or _uses(kind, field)) and "is gone"
            else:
                outline = _ANNOTATED.get(now[field].partition("[")[0], ANY)
                is_misfit = now[field] != was[field] and not fits(outline, outline_of(value))
                problem = is_misfit and f"is now of the type {now[field]}"
            if problem:
                reason = f"the field {path} {problem}, but holds values, such as {shorten(value)}"
                self.misfits[path] = FieldMisfit(
                    field not in now, reason, f"You can {_advice(name)}."
                )

    def member(self, enum: Any, value: Any) -> Any:
        """A member goes by its name, since `auto()` gives other values once one is inserted."""
        name, layout = self._names[enum], self._layouts[self._names[enum]]
        was = [member for member, shown in layout if shown == repr(value)]
        if kept := [each for each in was if each in enum.__members__]:
            return enum[kept[0]]
        if not was and issubclass(enum, Flag):  # several members in one
            bits = [int(shown) for _, shown in layout if shown.isdecimal()]
            parts = [self.member(enum, bit) for bit in bits if bit and value & bit == bit]
            return reduce(or_, parts, enum(0))
        with suppress(ValueError):
            if (found := enum(value)).name not in self.old_fields(enum) or not was:
                return found  # it has only been renamed
        raise pickle.UnpicklingError(
            f"the enum {_short(name)} has lost the member {was[0] if was else value!r}. Put it "
            f"back, or {_advice(name)}"
        )

    def gained_attributes(self, kind: Any, fields: dict[str, Any]) -> dict[str, Any]:
        """A plain class has its defaults in `__init__`, so a new instance shows them."""
        gained = {field for field, _ in layout_of(kind)}.difference(self.old_fields(kind), fields)
        if not gained:
            return {}
        try:
            parameters = inspect.signature(kind).parameters
            fresh = kind(**{name: fields[name] for name in parameters if name in fields})
        except Exception:  # the old attributes do not say how to make one
            return {}
        return {name: value for name, value in vars(fresh).items() if name in gained}


def _uses(kind: type, field: str) -> bool:
    """Whether a plain class, which has no list of fields, still names it in some method."""
    if dataclasses.is_dataclass(kind) or is_named_tuple(kind):
        return False
    members = (member for base in kind.__mro__ for member in vars(base).values())
    return any(field in each.__code__.co_names for each in members if inspect.isfunction(each))


def _short(name: str) -> str:
    return name.partition(":")[2]


def _advice(name: str) -> str:
    return f"convert its values with env.register_state_migration({_short(name)!r}, function)"


def _migrated(name: str, migration: Migration, fields: dict[str, Any]) -> Any:
    try:
        value = migration(fields)
    except Exception as error:
        raise pickle.UnpicklingError(
            f"the migration of the class {_short(name)} raised {type(error).__name__}: {error}"
        ) from error
    if value is None:
        raise pickle.UnpicklingError(f"the migration of the class {_short(name)} returned None")
    return value


def _defaults(kind: Any) -> dict[str, Callable[[], Any] | None]:
    unset = type(dataclasses.MISSING)  # a class in a checkpoint has its own copy of MISSING

    def constant(value: Any) -> Callable[[], Any] | None:
        return None if isinstance(value, unset) else lambda: value

    if is_named_tuple(kind):
        return {n: constant(kind._field_defaults.get(n, dataclasses.MISSING)) for n in kind._fields}
    fields: Any = dataclasses.fields(kind)
    return {
        field.name: constant(field.default)
        if isinstance(field.default_factory, unset)
        else field.default_factory
        for field in fields
    }


class _QuickUnpickler(FindsUsersClasses, pickle.Unpickler):
    pass


class _FittingUnpickler(FindsUsersClasses, SlotsUnpickler):
    dispatch: ClassVar[dict[int, Any]] = dict(_USUAL)
    evolution: Evolution
    places: dict[int, int]
    """Where the memo has each instance that is yet to get its state."""
    stack: list[Any]
    memo: dict[int, Any]

    def _as_usual(self, opcode: bytes) -> None:
        _USUAL[opcode[0]](self)

    def _new_instance(self) -> None:
        kind, arguments = self.stack[-2:]
        evolution = self.evolution
        if evolution.is_changed(kind):
            if is_named_tuple(kind) or (arguments and issubclass(kind, _Gone)):
                fields = evolution.by_place(kind, arguments)
                migrate = evolution.migration_for(kind, fields)
                self.stack[-2:] = [
                    migrate()
                    if migrate
                    else tuple.__new__(kind, evolution.fitted(kind, fields).values())
                ]
                return
            if not evolution.old_fields(kind) and dataclasses.is_dataclass(kind):
                self._as_usual(pickle.NEWOBJ)
                self._fit({})  # it had no fields, so no state will follow
                return
        self._as_usual(pickle.NEWOBJ)
        if evolution.is_changed(kind):
            self.places[id(self.stack[-1])] = len(self.memo)

    def _call(self) -> None:
        """An enum's member is pickled as a call with its value."""
        kind, arguments = self.stack[-2:]
        is_member = (
            self.evolution.is_changed(kind) and issubclass(kind, (Enum, _Gone)) and arguments
        )
        if is_member and (migrate := self.evolution.migration_for(kind, {"value": arguments[0]})):
            self.stack[-2:] = [migrate()]
        elif is_member:
            self.stack[-2:] = [self.evolution.member(kind, arguments[0])]
        else:
            self._as_usual(pickle.REDUCE)

    def _set_state(self) -> None:
        instance, state = self.stack[-2:]
        kind, evolution = type(instance), self.evolution
        if (place := self.places.pop(id(instance), None)) is not None:
            fields = evolution.by_name(kind, state)
            given = {"state": state} if fields is None else fields
            if evolution.migration_for(kind, given) or (fields is not None and _is_plain(kind)):
                self.stack.pop()
                self._fit(given)
                self.memo[place] = self.stack[-1]
                return
            if type(state) is dict and not hasattr(kind, "__setstate__"):
                evolution.note_misfits(kind, state)
                self.stack[-1] = evolution.gained_attributes(kind, state) | state
        self._as_usual(pickle.BUILD)

    def _fit(self, fields: dict[str, Any]) -> None:
        instance = self.stack[-1]
        if migrate := self.evolution.migration_for(type(instance), fields):
            self.stack[-1] = migrate()
            return
        for name, value in self.evolution.fitted(type(instance), fields).items():
            object.__setattr__(instance, name, value)

    dispatch[pickle.NEWOBJ[0]] = _new_instance
    dispatch[pickle.REDUCE[0]] = _call
    dispatch[pickle.BUILD[0]] = _set_state


def _is_plain(kind: type) -> bool:
    """Whether it is a dataclass that does not set its own state."""
    setter = getattr(kind, "__setstate__", None)
    return dataclasses.is_dataclass(kind) and (setter is None or setter.__module__ == "dataclasses")

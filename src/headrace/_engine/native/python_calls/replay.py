"""The log of a native call's operations, and the interpreter's run of an instrumented function.

The log is empty between calls. If a call stops, the log keeps what it has done so far. Either the
kernel makes the same call again, once it has more room, or the interpreter makes it. Both take the
logged outcomes in order, and do for real only what comes after them.

The second run reaches the same operations as the first, because all that it reads is the same: the
record, the state that was taken back, constants, and outcomes from the log.
"""

import gc
import operator
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, partialmethod
from types import FunctionType
from typing import Any, NamedTuple, cast

from headrace._engine.core.row import Row
from headrace._engine.effects.classes import OPERATOR_NAMES
from headrace._engine.effects.nodes import namespace_of
from headrace._engine.native import types
from headrace._engine.native.backend.memory import Words
from headrace._engine.native.library.python_calls import CURSOR, ENTRIES, IS_KEPT, IS_SHARED
from headrace._engine.native.python_calls import instrumenting
from headrace._engine.native.python_calls.profile import Operation, OperationProfile, references_to
from headrace._engine.state.layouts import ABSENT

Work = Iterator[None]

_WATCHED_OPERATIONS = 50_000
_NEVER_ITERATED_BY_PYTHON = str, bytes, range, tuple


@dataclass(eq=False)
class Use:
    """One place in the machine code that does an operation."""

    key: str
    operation: Operation
    function: Callable[..., Any]
    """What compiled code calls. The first argument is the operation's subject."""
    own: tuple[int, ...]
    """The places of the operands that are passed as they are. The others are passed as copies."""
    lent: tuple[int, ...]
    """The places of the copies that it might change, although the function still needs them."""
    is_method: bool
    """Whether the first argument is not the callee, but the object that it is a method of."""
    has_result: bool


class Entry(NamedTuple):
    """Compiled code makes plain tuples of this form."""

    use: Use
    operands: tuple[Any, ...]
    outcome: Any
    has_raised: bool

    def is_for(self, key: str, operands: tuple[Any, ...]) -> bool:
        """One node may be compiled to do some things natively and others through Python."""
        if key != self.use.key or len(operands) != len(self.operands):
            return False
        if self.use.is_method:
            operands = getattr(operands[0], "__self__", None), *operands[1:]
        are_alike = all(map(operator.is_, map(type, operands), map(type, self.operands)))
        return are_alike and all(_is_same(operands[n], self.operands[n]) for n in self.use.own)


def _is_same(ours: Any, theirs: Any) -> bool:
    """A method is bound anew each time that it is read."""
    is_method = type(ours) is type(theirs) and type(ours).__name__.endswith("method")
    return ours is theirs or (is_method and ours == theirs)


def _change_alike(originals: dict[int, tuple[Any, Any]], target: Any, copy: Any) -> Any:
    """Do to the interpreter's object what an operation has done to its copy, and return it.

    `originals` gathers each pair of a copy and its original, by the copy's id.
    """
    cls: Any = type(target)
    if cls is not type(copy) or cls in types.ATOMS or types.is_single(target):
        return copy
    originals[id(copy)], alike = (copy, target), partial(_change_alike, originals)
    if isinstance(target, tuple):
        list(map(alike, target, copy))
    elif cls is list:
        target[:] = [*map(alike, target, copy), *copy[len(target) :]]
    elif cls is deque:
        target.clear()
        target.extend(copy)
    elif cls in types.DICTS:
        pairs = {key: alike(dict.get(target, key), value) for key, value in copy.items()}
        target.clear()
        dict.update(target, pairs)
    elif cls.__dictoffset__ and cls is not Row:
        alike(vars(target), vars(copy))
    else:
        slots = types.slots_of(cast(Any, cls))
        for name in ("_values", "_fields", "_row_kind") if cls is Row else slots:
            object.__setattr__(target, name, alike(getattr(target, name), getattr(copy, name)))
    return target


def _put_originals_in(originals: dict[int, tuple[Any, Any]]) -> None:
    """Give whoever has kept a copy its original, so that a later change shows there too."""
    for holder in gc.get_referrers(*(copy for copy, _ in originals.values())):
        if not isinstance(holder, (dict, list, deque, tuple)):
            holder = namespace_of(holder)
        places = list(holder) if isinstance(holder, dict) else range(len(holder))
        for place in () if isinstance(holder, tuple) else places:
            if id(holder[place]) in originals:
                holder[place] = originals[id(holder[place])][1]


class _Entries(deque[Entry]):
    """What is left of a log."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        super().__init__(entries)
        self.keys = {each.use.key for each in self}


class _Watch(threading.local):
    profile: OperationProfile | None = None
    entries: _Entries
    operations = 0
    """How many the hooks have seen."""
    has_replayed = False
    """Whether the latest operation was taken from the log."""

    def __init__(self) -> None:
        self.entries = _Entries()


_watch = _Watch()


def _do(key: str, real: Callable[..., Any], operands: tuple[Any, ...], **named: Any) -> Any:
    """Take the outcome from the log if the operation is its next, or else do the operation."""
    entries, everything = _watch.entries, (*operands, *named.values())
    if not (entries and entries[0].is_for(key, everything)):
        return real(*operands, **named)
    entry, _watch.has_replayed = entries.popleft(), True
    originals: dict[int, tuple[Any, Any]] = {}
    for place in entry.use.lent:
        _change_alike(originals, everything[place], entry.operands[place])
    if originals and entry.use.operation.keeps_operands:
        _put_originals_in(originals)
    if entry.has_raised:
        trace = entry.outcome.__traceback__  # which starts in the stand-in for the user's line
        is_own = type(entry.use.function) is FunctionType
        raise entry.outcome.with_traceback(trace.tb_next if trace and is_own else trace)
    return entry.outcome


class _StandIn:
    """Takes the place of an operation's subject. It has no attribute that a function could read."""

    __slots__ = ("_held",)

    def __init__(self, key: str, subject: Any, noting: Operation | None = None) -> None:
        object.__setattr__(self, "_held", (key, subject, noting))

    def _on(self, real: Callable[..., Any], /, *given: Any, **named: Any) -> Any:
        key, subject, noting = object.__getattribute__(self, "_held")
        if noting is None or real not in (getattr, operator.getitem):
            return _do(key, real, (subject, *given), **named)
        return HOOKS.after(key, _do(key, real, (subject, *given)))


_SPECIAL: dict[str, Callable[..., Any]] = {"getattribute": getattr, "setattr": setattr}
_SPECIAL |= {"delattr": delattr, "bool": bool, "format": format, "str": str, "repr": repr}
for _name in [
    "call",
    "getitem",
    "setitem",
    "delitem",
    "contains",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
]:
    _SPECIAL[_name] = getattr(operator, _name)
for _name in OPERATOR_NAMES.values():
    _SPECIAL[_name] = getattr(operator, f"__{_name}__")
for _name, _real in _SPECIAL.items():
    setattr(_StandIn, f"__{_name}__", partialmethod(_StandIn._on, _real))


class _Items:
    """Takes the place of a loop's iterator. Its end is the item `ABSENT`, as in compiled code."""

    def __init__(self, key: str, iterator: Iterator[Any]) -> None:
        self._key, self._iterator = key, iterator

    def __iter__(self) -> "_Items":
        return self

    def __next__(self) -> Any:
        if (profile := _watch.profile) is not None:
            _watch.operations += 1
            profile[self._key].note_subject(self._iterator)
            profile[self._key].note_result(ABSENT, is_shared=True)
        item = HOOKS.after(self._key, _do(self._key, next, (self._iterator, ABSENT)))
        if item is ABSENT:
            raise StopIteration
        return item


class _Hooks:
    """What instrumented functions call. Unless this thread is watching, they do nothing."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A closure in state may hold them. A checkpoint gets built-in objects that do nothing."""
        names = "before", "updated", "iterated", "after", "unwrapped"
        return Exception, (), dict.fromkeys(names, dict[str, Any]().get)

    @staticmethod
    def before(key: str, subject: Any) -> Any:
        if (profile := _watch.profile) is None:
            return subject
        _watch.operations += 1
        profile[key].note_subject(subject)
        is_logged = _watch.entries and key in _watch.entries.keys
        return _StandIn(key, subject) if is_logged else subject

    @staticmethod
    def updated(key: str, subject: Any) -> Any:
        """Wrap the target of `+=` and the like, whose old value only a stand-in can see."""
        if (profile := _watch.profile) is None:
            return subject
        profile[key].note_subject(subject)
        return _StandIn(key, subject, profile[key])

    @staticmethod
    def iterated(key: str, subject: Any) -> Any:
        if (profile := _watch.profile) is None or type(subject) in _NEVER_ITERATED_BY_PYTHON:
            return subject
        profile[key].note_subject(subject)
        iterator = _do(key, iter, (subject,))
        _watch.has_replayed = False
        return _Items(key.removesuffix(instrumenting.ITERATOR) + instrumenting.ITEM, iterator)

    @staticmethod
    def after(key: str, result: Any) -> Any:
        if _watch.has_replayed:
            _watch.has_replayed = False
        elif (profile := _watch.profile) is not None:
            # A profiler's hook adds references, so a new object is counted in the same way.
            is_shared = type(result) in types.ATOMS or references_to(result) > _count(key, [])
            profile[key].note_result(result, is_shared)
        return result

    @staticmethod
    def unwrapped(key: str, value: Any) -> Any:
        """Unwrap the value of an `and` or an `or`, which may be the stand-in that it has tested."""
        return object.__getattribute__(value, "_held")[1] if type(value) is _StandIn else value


HOOKS = _Hooks()


def _count(key: str, result: Any) -> int:
    return references_to(result)


class Watcher:
    """Runs work with some functions instrumented, until it has seen enough of their operations."""

    def __init__(self, profile: OperationProfile, functions: Iterable[FunctionType] = ()) -> None:
        self.profile, self.functions = profile, set(functions)
        self._left = _WATCHED_OPERATIONS

    def watching(self, work: Work) -> Work:
        return self._watching(work, _Entries()) if self.functions and self._left > 0 else work

    def _watching(self, work: Work, entries: _Entries) -> Work:
        """Between its steps, which is when other tasks run, the functions are as they were."""
        done, functions = object(), list(self.functions)
        while entries or self._left > 0:
            outer, before = (_watch.profile, _watch.entries), _watch.operations
            _watch.profile, _watch.entries = self.profile, entries
            instrumenting.install(functions, HOOKS)
            try:
                if next(work, done) is done:
                    return
            finally:
                instrumenting.uninstall(functions)
                _watch.profile, _watch.entries = outer
                self._left -= _watch.operations - before
            yield
        yield from work


class Log(Watcher):
    """One stage's. Its functions are all that do operations through Python, or would like to."""

    def __init__(self, profile: OperationProfile) -> None:
        super().__init__(profile)
        self._entries: list[tuple[Any, ...]] = []
        self.words = Words([0] * 4)
        self.words.values[ENTRIES] = id(self._entries)

    def flush(self) -> None:
        """When the kernel returns. The last outcome may be why it did, so the profile gets it."""
        words = self.words.values
        if self._entries and words[CURSOR] == len(self._entries):
            use, _, outcome, has_raised = self._entries[-1]
            if use.has_result and not has_raised:
                use.operation.note_result(outcome, bool(words[IS_SHARED]), is_news=True)
            if words[IS_KEPT]:
                use.operation.keeps_operands = True
                use.operation.version += 1
        words[CURSOR] = words[IS_KEPT] = 0

    def watching(self, work: Work) -> Work:
        """Wrap the interpreter's work for the stage, which starts with the stopped call."""
        if not self._entries:
            return super().watching(work)
        logged = _Entries(map(Entry._make, self._entries))
        self._entries.clear()
        return self._watching(work, logged)

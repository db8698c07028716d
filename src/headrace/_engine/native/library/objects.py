"""Converts between words and Python objects, and copies what words refer to between arenas.

These routines are in the dialect of `backend.lowering`. Each follows a descriptor, which says what
the words hold. It starts with the words named below, and `PART_WORDS` more follow for each part.

- `box` makes an object of words, and `unbox` does the reverse. Both call CPython's C API, so they
  need the GIL and must count references by hand.
- `unbox` accepts only what `box` would give back. The class must be exactly the descriptor's, and a
  dict's keys must be in its order. One mutable object must not occur twice in a record, since its
  copies would be two objects. Anything else is a `MISFIT`, which is left to the interpreter.
- `unbox` copies strings and lists into an arena, so the words do not depend on the object. After
  `NO_ROOM` or `MISFIT` the words are incomplete, and must not be used.
- `keep` copies into an arena what is not there yet. It takes a list that is in the arena to refer
  to nothing outside it, so whoever adds to such a list must keep the new item first.
"""

# The dialect has no `in` and no `any`.
# ruff: noqa: SIM109

from headrace._engine.native.backend.memory import BASE, LIMIT, TOP, Words
from headrace._engine.native.backend.primitives import (
    as_bits,
    as_float,
    c_float,
    c_int,
    c_word,
    copy,
    fill,
    inline,
    is_below,
    load,
    stack,
    store,
)
from headrace._engine.native.library.text import append
from headrace._engine.state.layouts import ABSENT as ABSENT

CODE, BYTES, POINTERS, CLASS, MAKER, TAKER, COUNT, FIRST_PART = range(8)
"""`POINTERS` is 0, or the address of the number of strings and lists in a value. Two words follow
for each: its offset in bytes, and for a list the descriptor of its items or else 0."""
PART, NAME, NAME_TEXT, NAME_SIZE, PART_WORDS = range(5)

AN_INT, A_FLOAT, A_BOOL, A_STR, A_BYTES, ONLY, A_LIST, A_UNION = range(8)
A_TUPLE, A_FIXED_LIST, A_DICT, AN_OBJECT, CONVERTED = range(8, 13)
"""`ONLY` is the one object in `MAKER`. A `CONVERTED` one is made of its part by Python."""

MISFIT, FITS, NO_ROOM, SHARED = range(4)
MAX_PAIRS = 256
"""The most keys that a dict may have to be typed by its keys, or to be read from JSON."""

_ABSENT, _TRUE, _STR, _LIST, _EXCEPTION = map(id, (ABSENT, True, str, list, Exception))
_EQUAL = 2
_met: tuple[list[int], set[int]] = [], set()
"""The addresses of one record's mutable objects to which something else refers too."""
_met_count = Words([0])
_MET_IN_ORDER, _MET, _MET_COUNT = *map(id, _met), _met_count.address


@inline
def part(descriptor: int, index: int, field: int) -> int:
    return load(descriptor, FIRST_PART + index * PART_WORDS + field)


@inline
def allocate(arena: int, size: int) -> int:
    """Return the address of so many bytes, or 0 if the arena is full.

    The caller may also overwrite the bytes after them, until the next allocation.
    """
    start = load(arena, TOP)
    if size > load(arena, LIMIT) - start:
        return 0
    store(arena, TOP, start + size)
    return start


@inline
def _release(thing: int) -> None:
    c_word("Py_DecRef", thing)


def _call_on(function: int, argument: int) -> int:
    """Call the function on an argument that may be 0, and release the argument's reference."""
    result = c_word("PyObject_CallOneArg", function, argument) if argument else 0
    _release(argument)
    return result


def box(descriptor: int, at: int) -> int:
    """Make an object of the words. Returns a new reference, or 0 with an exception set."""
    code = load(descriptor, CODE)
    if code == AN_INT:
        return c_word("PyLong_FromLongLong", load(at, 0))
    if code == A_STR:
        return c_word("PyUnicode_DecodeUTF8", load(at, 0), load(at, 1), 0)
    if code == A_FLOAT:
        return c_word("PyFloat_FromDouble", as_float(load(at, 0)))
    if code == A_BOOL:
        return c_word("PyBool_FromLong", load(at, 0))
    if code == A_BYTES:
        return c_word("PyBytes_FromStringAndSize", load(at, 0), load(at, 1))
    if code == ONLY:
        return c_word("Py_NewRef", load(descriptor, MAKER))
    if code == A_UNION:
        tag = load(at, 0)
        for n in range(tag):
            at += load(part(descriptor, n, PART), BYTES)
        return box(part(descriptor, tag, PART), at + 8)
    if code == A_LIST:
        item = part(descriptor, 0, PART)
        return box_all(item, load(at, 0), load(item, BYTES), load(at, 1))
    made = box(part(descriptor, 0, PART), at) if code == CONVERTED else _box_parts(descriptor, at)
    return _call_on(load(descriptor, MAKER), made) if load(descriptor, MAKER) else made


def _box_parts(descriptor: int, at: int) -> int:
    code, count = load(descriptor, CODE), load(descriptor, COUNT)
    if code == A_TUPLE:
        whole = c_word("PyTuple_New", count)
    elif code == A_FIXED_LIST:
        whole = c_word("PyList_New", count)
    elif code == A_DICT:
        whole = c_word("PyDict_New")
    else:
        whole = c_word("PyType_GenericAlloc", load(descriptor, CLASS), 0)
    for n in range(count):
        item, failed = box(part(descriptor, n, PART), at) if whole else 0, 0
        at += load(part(descriptor, n, PART), BYTES)
        if not item:
            failed = 1
        elif code == A_TUPLE:
            c_int("PyTuple_SetItem", whole, n, item)
        elif code == A_FIXED_LIST:
            c_int("PyList_SetItem", whole, n, item)
        else:
            if code == AN_OBJECT:
                failed = c_int("PyObject_GenericSetAttr", whole, part(descriptor, n, NAME), item)
            elif item != _ABSENT:
                failed = c_int("PyDict_SetItem", whole, part(descriptor, n, NAME), item)
            _release(item)
        if failed:
            _release(whole)
            return 0
    return whole


def box_all(descriptor: int, at: int, stride: int, count: int) -> int:
    items = c_word("PyList_New", count)
    for n in range(count):
        item = box(descriptor, at + n * stride) if items else 0
        if not item:
            _release(items)
            return 0
        c_int("PyList_SetItem", items, n, item)
    return items


def _forgive() -> int:
    """Turn an error into a misfit, since the interpreter will meet that error again.

    One that is no `Exception`, such as KeyboardInterrupt, stays set.
    """
    if c_int("PyErr_ExceptionMatches", _EXCEPTION):
        c_word("PyErr_Clear")
    return MISFIT


def _is_met_again(thing: int) -> bool:
    """Note a mutable object, and say whether the present record has had it before."""
    address = c_word("PyLong_FromLongLong", thing)
    is_met = c_int("PySet_Contains", _MET, address) != 0
    if not is_met:
        c_int("PySet_Add", _MET, address)
        c_int("PyList_Append", _MET_IN_ORDER, address)
        store(_MET_COUNT, 0, load(_MET_COUNT, 0) + 1)
    _release(address)
    return is_met


def _forget_some(count: int) -> None:
    for n in range(load(_MET_COUNT, 0) - count):
        c_int("PySet_Discard", _MET, c_word("PyList_GetItem", _MET_IN_ORDER, count + n))
    c_int("PyList_SetSlice", _MET_IN_ORDER, count, load(_MET_COUNT, 0), 0)
    store(_MET_COUNT, 0, count)


@inline
def _forget_met(count: int) -> None:
    """Forget all but so many of the objects that have been met."""
    if load(_MET_COUNT, 0) > count:
        _forget_some(count)


def unbox(descriptor: int, thing: int, out: int, arena: int) -> int:
    code = load(descriptor, CODE)
    if code == A_UNION:
        at, met = out + 8, load(_MET_COUNT, 0)
        for n in range(load(descriptor, COUNT)):
            if load(part(descriptor, n, PART), CLASS) == load(thing, 1):
                fill(out, 0, load(descriptor, BYTES))
                store(out, 0, n)
                _forget_met(met)
                outcome = unbox(part(descriptor, n, PART), thing, at, arena)
                if outcome != MISFIT:
                    return outcome
            at += load(part(descriptor, n, PART), BYTES)
        return MISFIT
    if load(thing, 1) != load(descriptor, CLASS):
        return MISFIT
    is_pairs = code == CONVERTED and load(descriptor, POINTERS) != 0
    is_mutable = code == A_LIST or A_FIXED_LIST <= code <= AN_OBJECT or is_pairs
    if is_mutable and load(thing, 0) > 1 and _is_met_again(thing):
        return MISFIT
    result = stack(1)
    if code == AN_INT:
        store(result, 0, 0)
        store(out, 0, c_word("PyLong_AsLongLongAndOverflow", thing, result))
        return MISFIT if load(result, 0) else FITS
    if code == A_STR or code == A_BYTES:
        if code == A_STR:
            start = c_word("PyUnicode_AsUTF8AndSize", thing, result)
        else:
            start = c_word("PyBytes_AsString", thing)
            store(result, 0, c_word("PyBytes_Size", thing))
        if not start:
            return _forgive()
        target = allocate(arena, load(result, 0))
        if not target:
            return NO_ROOM
        copy(target, start, load(result, 0))
        store(out, 0, target)
        store(out, 1, load(result, 0))
    elif code == A_FLOAT:
        store(out, 0, as_bits(c_float("PyFloat_AsDouble", thing)))
    elif code == A_BOOL:
        store(out, 0, int(thing == _TRUE))
    elif code == ONLY:
        only = load(descriptor, MAKER)
        if thing != only and load(thing, 1) == _LIST:  # the names of a Row's fields
            equal = c_int("PyObject_RichCompareBool", thing, only, _EQUAL)
            return _forgive() if equal < 0 else equal
        return int(thing == only)
    elif code == A_LIST:
        item, count = part(descriptor, 0, PART), c_word("PyList_Size", thing)
        items = allocate(arena, count * load(item, BYTES))
        store(out, 0, items)
        store(out, 1, count)
        store(out, 2, 0)
        for n in range(count if items else 0):
            at = items + n * load(item, BYTES)
            outcome = unbox(item, c_word("PyList_GetItem", thing, n), at, arena)
            if outcome != FITS:
                return outcome
        return FITS if items else NO_ROOM
    elif code == CONVERTED:
        taken = c_word("PyObject_CallOneArg", load(descriptor, TAKER), thing)
        return _unbox_new(part(descriptor, 0, PART), taken, out, arena)
    elif code == A_DICT:
        return _unbox_dict(descriptor, thing, out, arena)
    else:
        return _unbox_parts(descriptor, thing, out, arena)
    return FITS


def _unbox_new(descriptor: int, thing: int, out: int, arena: int) -> int:
    """Unbox and release what a call has returned, which is 0 if the call raised."""
    outcome = unbox(descriptor, thing, out, arena) if thing else _forgive()
    _release(thing)
    return outcome


def _unbox_parts(descriptor: int, thing: int, out: int, arena: int) -> int:
    code, count = load(descriptor, CODE), load(descriptor, COUNT)
    if code != AN_OBJECT and load(thing, 2) != count:  # a tuple's or a list's length
        return MISFIT
    for n in range(count):
        field = part(descriptor, n, PART)
        if code == A_TUPLE:
            outcome = unbox(field, c_word("PyTuple_GetItem", thing, n), out, arena)
        elif code == A_FIXED_LIST:
            outcome = unbox(field, c_word("PyList_GetItem", thing, n), out, arena)
        else:
            item = c_word("PyObject_GenericGetAttr", thing, part(descriptor, n, NAME))
            _release(item)  # its owner keeps it alive, and it must not seem to be shared
            outcome = unbox(field, item, out, arena) if item else _forgive()
        if outcome != FITS:
            return outcome
        out += load(field, BYTES)
    return FITS


def _unbox_dict(descriptor: int, thing: int, out: int, arena: int) -> int:
    """The keys must come in the descriptor's order, since a dict shows its order."""
    found = stack(3)
    store(found, 0, 0)
    has_key = c_int("PyDict_Next", thing, found, found + 8, found + 16)
    for n in range(load(descriptor, COUNT)):
        key, item = load(found, 1), _ABSENT
        name = part(descriptor, n, NAME)
        if has_key and load(key, 1) == _STR and c_int("PyUnicode_Compare", key, name) == 0:
            item = load(found, 2)
            has_key = c_int("PyDict_Next", thing, found, found + 8, found + 16)
        outcome = unbox(part(descriptor, n, PART), item, out, arena)
        if outcome != FITS:
            return outcome
        out += load(part(descriptor, n, PART), BYTES)
    return MISFIT if has_key else FITS


def unbox_all(
    descriptor: int, items: int, start: int, stop: int, out: int, stride: int, arena: int
) -> int:
    """Unbox a range of a list. Returns the index reached times 4, plus the outcome there."""
    while start < stop:
        _forget_met(0)
        outcome = unbox(descriptor, c_word("PyList_GetItem", items, start), out, arena)
        if outcome != FITS:
            return start * 4 + outcome
        start, out = start + 1, out + stride
    return start * 4 + FITS


def unbox_apart(descriptor: int, thing: int, out: int, arena: int) -> int:
    """As `unbox`, but `SHARED` if it fits and something else refers to a mutable part of it."""
    _forget_met(0)
    outcome = unbox(descriptor, thing, out, arena)
    return SHARED if outcome == FITS and load(_MET_COUNT, 0) else outcome


def call_python(function: int, given: int, at: int, wanted: int, out: int, arena: int) -> int:
    """Call a function that has no side effect, with the tuple of arguments that `given` is for."""
    arguments = box(given, at)
    result = c_word("PyObject_CallObject", function, arguments) if arguments else 0
    _release(arguments)
    _forget_met(0)
    return _unbox_new(wanted, result, out, arena)


@inline
def holds(arena: int, address: int) -> bool:
    return is_below(address - load(arena, BASE), load(arena, TOP) - load(arena, BASE))


@inline
def keep_string(start: int, size: int, arena: int) -> int:
    """Copy a string to the arena unless it is there. Returns its address, or 0 without room."""
    if size and holds(arena, start):
        return start
    target = allocate(arena, size)
    if target:
        append(target, start, size)
    return target


@inline
def _keep_list(item: int, at: int, arena: int) -> int:
    count, size = load(at, 1), load(item, BYTES)
    if count and size and holds(arena, load(at, 0)):
        return 1
    items = allocate(arena, count * size)
    if not items:
        return 0
    copy(items, load(at, 0), count * size)
    store(at, 0, items)
    store(at, 2, 0)
    return keep_all(item, items, size, count, arena) if load(item, POINTERS) else 1


@inline
def keep(descriptor: int, at: int, arena: int) -> int:
    """Make the words refer to nothing outside the arena. 0 if there is no room."""
    return keep_all(descriptor, at, 0, 1, arena)


def keep_all(descriptor: int, at: int, stride: int, count: int, arena: int) -> int:
    pointers = load(descriptor, POINTERS)
    for n in range(count if pointers else 0):
        for k in range(load(pointers, 0)):
            words, item = at + n * stride + load(pointers, 2 * k + 1), load(pointers, 2 * k + 2)
            if item:
                if not _keep_list(item, words, arena):
                    return 0
            else:
                start = keep_string(load(words, 0), load(words, 1), arena)
                if not start:  # a table's entry is kept where it lies, so it must outlast a failure
                    return 0
                store(words, 0, start)
    return 1


def rebase_all(descriptor: int, at: int, stride: int, count: int, distance: int) -> None:
    """Add `distance` to each address in these values, whose arena has been copied elsewhere."""
    code = load(descriptor, CODE)
    if code == A_STR or code == A_BYTES or code == A_LIST:
        for n in range(count):
            words = at + n * stride
            store(words, 0, load(words, 0) + distance)
            if code == A_LIST:
                item = part(descriptor, 0, PART)
                rebase_all(item, load(words, 0), load(item, BYTES), load(words, 1), distance)
    else:
        at += 8 * int(code == A_UNION)
        for n in range(load(descriptor, COUNT)):
            rebase_all(part(descriptor, n, PART), at, stride, count, distance)
            at += load(part(descriptor, n, PART), BYTES)

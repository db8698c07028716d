"""Doing an operation through Python, once. `python_calls.replay` says what the log is for.

A log's header has the words that are named below. `ENTRIES` is a Python list, and `CURSOR` counts
how many of them the current run of the call has passed. An entry is a tuple of the `Use`, the
operands, the outcome, and whether that is an exception. The log keeps these objects alive, so
compiled code can hold an opaque one as a bare address until its call ends.
"""

from headrace._engine.native.backend.primitives import c_int, c_word, inline, load, stack, store
from headrace._engine.native.library.objects import (
    A_BYTES,
    A_LIST,
    A_STR,
    A_UNION,
    BYTES,
    CODE,
    COUNT,
    PART,
    POINTERS,
    part,
)
from headrace._engine.native.library.text import same

ENTRIES, CURSOR, IS_SHARED, IS_KEPT = range(4)
"""The last two say whether something else refers to a part of the latest result, or of a copy that
the latest operation was given."""
USE, OPERANDS, OUTCOME, HAS_RAISED = range(4)

_TRUE, _FALSE = id(True), id(False)


@inline
def field_of(entry: int, index: int) -> int:
    return c_word("PyTuple_GetItem", entry, index)


@inline
def has_raised(entry: int) -> bool:
    return field_of(entry, HAS_RAISED) == _TRUE


def _caught() -> int:
    """Take the exception that is set, with its traceback."""
    found = stack(3)
    c_word("PyErr_Fetch", found, found + 8, found + 16)
    c_word("PyErr_NormalizeException", found, found + 8, found + 16)
    if load(found, 2):
        c_int("PyException_SetTraceback", load(found, 1), load(found, 2))
    c_word("Py_DecRef", load(found, 0))
    c_word("Py_DecRef", load(found, 2))
    return load(found, 1)


def _tuple_of(items: int, count: int) -> int:
    """It takes their references over. It is 0 if one of them is, or if memory has run out."""
    whole = c_word("PyTuple_New", count)
    for n in range(count):
        if whole and load(items, n):
            c_int("PyTuple_SetItem", whole, n, load(items, n))
        else:
            c_word("Py_DecRef", load(items, n))
            c_word("Py_DecRef", whole)
            whole = 0
    return whole


def perform(log: int, use: int, function: int, operands: int, count: int) -> int:
    """The entry for the operation, which is done unless an earlier run of this call has done it.

    The references to the operands are taken over. The result is 0 if nothing could be done, and an
    exception may then be set, which Python raises when the kernel returns.
    """
    entries, cursor, given = load(log, ENTRIES), load(log, CURSOR), _tuple_of(operands, count)
    if not given or c_word("PyErr_Occurred") or cursor < c_word("PyList_Size", entries):
        entry = 0 if c_word("PyErr_Occurred") else c_word("PyList_GetItem", entries, cursor)
        c_word("Py_DecRef", given)
        if not entry or field_of(entry, USE) != use:
            return 0
    else:
        fields, outcome = stack(4), c_word("PyObject_Call", function, given, 0)
        store(fields, HAS_RAISED, c_word("Py_NewRef", _FALSE if outcome else _TRUE))
        store(fields, OUTCOME, outcome if outcome else _caught())
        store(fields, USE, c_word("Py_NewRef", use))
        store(fields, OPERANDS, given)
        entry = _tuple_of(fields, 4)
        is_logged = entry != 0 and c_int("PyList_Append", entries, entry) == 0
        c_word("Py_DecRef", entry)
        if not is_logged:
            return 0
    store(log, CURSOR, cursor + 1)
    store(log, IS_SHARED, int(load(field_of(entry, OUTCOME), 0) > 1))
    return entry


@inline
def forget(log: int) -> None:
    """Empty the log at the end of a call."""
    if load(log, CURSOR):
        c_int("PyList_SetSlice", load(log, ENTRIES), 0, 1 << 62, 0)
        store(log, CURSOR, 0)


def are_alike(descriptor: int, ours: int, theirs: int) -> bool:
    """Whether two values of one type are the same to the last bit."""
    code = load(descriptor, CODE)
    if not load(descriptor, POINTERS):
        return same(ours, theirs, load(descriptor, BYTES))
    if code == A_STR or code == A_BYTES or code == A_LIST:  # noqa: SIM109
        count = load(ours, 1)
        if count != load(theirs, 1):
            return False
        if code != A_LIST:
            return same(load(ours, 0), load(theirs, 0), count)
        item = part(descriptor, 0, PART)
        for n in range(count):
            offset = n * load(item, BYTES)
            if not are_alike(item, load(ours, 0) + offset, load(theirs, 0) + offset):
                return False
        return True
    offset = 8 * int(code == A_UNION)
    if not same(ours, theirs, offset):
        return False
    for n in range(load(descriptor, COUNT)):
        field = part(descriptor, n, PART)
        if not are_alike(field, ours + offset, theirs + offset):
            return False
        offset += load(field, BYTES)
    return True

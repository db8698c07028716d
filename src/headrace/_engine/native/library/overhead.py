"""The routines behind `native.overhead`. An account is a few words, which are named below.

The addresses of the arenas that hold the operator's state follow them, and end with a 0.
"""

from headrace._engine.native.backend.primitives import c_word, load, store
from headrace._engine.native.library.objects import holds

DEBT, PASSES, FIRST_ARENA = range(3)
MAX_DEBT = 128 << 20
"""Copying this many bytes takes about as long as planning the chain anew."""
FREE_PASSES = 8

_TRUE = id(True)


def _is_state(account: int, address: int) -> bool:
    word = FIRST_ARENA
    while load(account, word):
        if holds(load(account, word), address):
            return True
        word += 1
    return False


def charge(account: int, address: int, cost: int) -> bool:
    """Whether native code may go on. An address of 0 stands for something that outlives calls."""
    if address and load(account, PASSES) < FREE_PASSES and not _is_state(account, address):
        store(account, PASSES, load(account, PASSES) + 1)
        return True
    store(account, DEBT, load(account, DEBT) + cost)
    return load(account, DEBT) <= MAX_DEBT


def pause(may_go_on: int) -> bool:
    """Call a Python function, and so let other threads and signal handlers run.

    An exception that a handler raises stays set, and reaches Python when the kernel returns.
    """
    if c_word("PyErr_Occurred"):
        return False
    result = c_word("PyObject_CallNoArgs", may_go_on)
    c_word("Py_DecRef", result)
    return result == _TRUE

"""The common hashes of `hashlib`, by the functions of the OpenSSL that Python has loaded.

A hash object only gathers its data, which is hashed when the digest is asked for. It cannot leave
the call. Where Python has no such OpenSSL, `hashlib` is called through Python.
"""

import ctypes
import hashlib
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from headrace._engine.native.backend.ir import Word
from headrace._engine.native.compiler import attributes, formatting
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.values import YES, Known, Lazy, NotCompilable, Value

_CONTEXT_WORDS = 32
"""Enough for the largest of OpenSSL's contexts, that of SHA-512."""
_NO_DATA = Known(b"")


@dataclass(frozen=True)
class _Hash(Lazy):
    steps: tuple[int, ...] = ()
    """The addresses of the functions that begin the hash, add to it and end it."""
    size: int = 0
    data: Value = _NO_DATA


def _refuse(_: object) -> NoReturn:
    raise NotCompilable("goes through a hash")


def _new(
    empty: _Hash, c: Compiler, data: Value = _NO_DATA, /, usedforsecurity: Value = YES
) -> Value:
    c.known(usedforsecurity, bool)
    _update(c, made := c.new_object(empty), data)
    return made


def _contents(c: Compiler, owner: Value) -> _Hash:
    if not isinstance(contents := c.view(owner), _Hash):
        raise NotCompilable("uses a hash that outlives the call")
    return contents


def _update(c: Compiler, owner: Value, data: Value, /) -> None:
    old = _contents(c, owner)
    c.string(data, bytes)
    joined = formatting.concatenate(c, [old.data, data], bytes)
    c.mutate(owner, _Hash(old.cls, _refuse, steps=old.steps, size=old.size, data=joined))


def _digest(c: Compiler, owner: Value, /) -> Value:
    b, own = c.b, _contents(c, owner)
    context, out = b.stack(_CONTEXT_WORDS), c.allocate(own.size)
    arguments: list[list[Word]] = [[context], [context, *c.string(own.data, bytes)], [out, context]]
    for step, given in zip(own.steps, arguments, strict=True):
        b.invoke("i32", b.pointer(step), [("i64", each) for each in given])
    return c.a_string(out, own.size, bytes)


def _hexdigest(c: Compiler, owner: Value, /) -> Value:
    return c.call(attributes.load(c, _digest(c, owner), "hex"))


def _register(name: str) -> None:
    make, module = getattr(hashlib, name), sys.modules["_hashlib"]
    library, sample = ctypes.CDLL(getattr(module, "__file__", None)), make()
    found = (library[f"{name.upper()}_{step}"] for step in ("Init", "Update", "Final"))
    steps = tuple(ctypes.cast(each, ctypes.c_void_p).value or 0 for each in found)
    function(make)(
        partial(_new, _Hash(type(sample), _refuse, steps=steps, size=sample.digest_size))
    )
    for write in (_update, _digest, _hexdigest):
        method(write.__name__.lstrip("_"), type(sample))(write)


for _name in ("md5", "sha1", "sha256", "sha512"):
    with suppress(AttributeError, KeyError, OSError, ValueError):
        _register(_name)

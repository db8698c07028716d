"""Looking keys up in a projected JSON document. `native.projection` has the theory."""

from collections.abc import Iterator

from headrace._engine.native import types
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.compiler import comparison, dicts
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import method
from headrace._engine.native.compiler.values import NONE, NOTHING, Choice, Known, Scalar, Value
from headrace._engine.native.types import Document, Struct, Type, Union, WholeDocumentNeeded


def _find(c: Compiler, document: Scalar, key: Value) -> Value:
    """The value, or NOTHING."""
    own = document.type_
    assert isinstance(own, Document)
    if not (isinstance(key := c.narrowed(key), Known) and type(key.thing) is str):
        raise WholeDocumentNeeded
    if key.thing not in (names := own.kept.kind.names or ()):
        raise WholeDocumentNeeded(key.thing)
    place, path = names.index(key.thing), (*own.path, key.thing)

    def value_of(type_: Type, words: Iterator[Word]) -> Value:
        if isinstance(type_, Union):
            return Choice(next(words), tuple(value_of(each, words) for each in type_.alternatives))
        if isinstance(type_, Struct) and type_.cls is dict:
            inner = types.document(own.sampled, type_, path)
            return Scalar(inner, (*document.words[:2], *(next(words) for _ in range(type_.width))))
        made: list[int] = []
        value = c.unflatten(type_, words, made)
        c.group(made)
        c.freeze(made)  # a list that changed would no longer be what the text says
        return value

    first = 2 + sum(each.width for each in own.kept.items[:place])
    return value_of(own.kept.items[place], iter(document.words[first:]))


@method("__getitem__", Document)
def _item(c: Compiler, document: Scalar, key: Value, /) -> Value:
    return dicts.present_or(c, _find(c, document, key), lambda: dicts.lack(c, key))


@method("get", Document)
def _get(c: Compiler, document: Scalar, key: Value, default: Value = NONE, /) -> Value:
    return dicts.present_or(c, _find(c, document, key), lambda: default)


@method("__contains__", Document)
def _contains(c: Compiler, document: Scalar, key: Value, /) -> Value:
    return comparison.negated(c, comparison.identical(c, _find(c, document, key), NOTHING))


@method("__bool__", Document)
def _is_true(c: Compiler, document: Scalar, /) -> Value:
    assert isinstance(document.type_, Document)
    if all(types.MISSING in types.alternatives(each) for each in document.type_.kept.items):
        raise WholeDocumentNeeded
    return Known(True)

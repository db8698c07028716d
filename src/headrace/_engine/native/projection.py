"""Which fields of a JSON document a chain reads, so that the others are checked but never parsed.

A projected document is a `types.Document`: its text, and the values of the keys that are read. Its
rows are narrower, its other values are never converted, and they may have any type and any order.
Nothing can tell, for three reasons.

- Compiled code can only look keys up in one. Any other use, such as going through it, changing it,
  keeping it in state or sending it to another worker, raises `WholeDocumentNeeded` while the chain
  is planned, and the chain is then planned with whole documents.
- Where the interpreter needs a record, for a side exit or an error's report, the text is parsed
  again, which gives the very dict that `json.loads` would have.
- The keys are only guessed here, from the strings in the chain's code. The look-up of any other key
  raises too, and names that key for the next try.

State and checkpoints always hold whole records, since a changed job may read other fields of them.
"""

from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.types import MISSING, Document, Kind, Struct, Type

_MAX_KEYS = 63
"""Of one object. The reader notes in one word which it has seen."""


def strings_in(functions: Iterable[FunctionType]) -> set[str]:
    return {each for function in functions for each in _strings(function.__code__)}


def _strings(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType | tuple | frozenset):
        for part in constant.co_consts if isinstance(constant, CodeType) else constant:
            yield from _strings(part)


class Projection:
    """`guessed` keys are kept wherever a sample had them, and `asked` ones in every object."""

    def __init__(self, guessed: set[str]) -> None:
        self._guessed = guessed
        self.asked: set[str] = set()
        self._projected: list[Type] = []

    def of(self, sampled: Type) -> Type:
        """A document in place of the sampled type, if that is a dict of which some is not read."""
        if len(_objects(sampled)) < len(types.alternatives(sampled)) or sampled is types.NEVER:
            return sampled
        kept = self._kept(sampled)
        if kept.width >= sampled.width or any(
            len(each.items) > _MAX_KEYS for each in _all_objects(kept)
        ):
            return sampled
        self._projected += _all_objects(sampled)
        return types.document(sampled, kept)

    @property
    def is_used(self) -> bool:
        return bool(self._projected)

    def replaces(self, type_: Type) -> bool:
        """Whether records of this type have a dict that will now be a document."""
        found = (each for part in types.types_in(type_) for each in _objects(part))
        return any(types.fits(each, whole) for each in found for whole in self._projected)

    def _kept(self, type_: Type) -> Type:
        """All its objects as one that has only the keys that are read. Lists stay whole."""
        if not (objects := _objects(type_)):
            return type_
        forms = [dict(zip(each.kind.names or (), each.items, strict=True)) for each in objects]
        names = sorted(
            self._guessed.intersection(name for form in forms for name in form) | self.asked
        )
        fields = (types.join_all(form.get(name, MISSING) for form in forms) for name in names)
        kept = types.struct(Kind(dict, tuple(names)), map(self._kept, fields))
        return types.join_all([kept, *(t for t in types.alternatives(type_) if t not in objects)])


def _objects(type_: Type) -> list[Struct]:
    return [t for t in types.alternatives(type_) if isinstance(t, Struct) and t.cls is dict]


def _all_objects(type_: Type) -> Iterator[Struct]:
    for each in _objects(type_):
        yield each
        for item in each.items:
            yield from _all_objects(item)


def has_documents(type_: Type) -> bool:
    return any(isinstance(each, Document) for each in types.types_in(type_))

"""`repr` of strings and of containers, which is how a record without a declared type is written."""

from collections.abc import Callable, Iterable

from headrace._engine.core.row import Row
from headrace._engine.effects.classes import is_generated, member_of
from headrace._engine.native import types
from headrace._engine.native.compiler import attributes, iteration, lists
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.values import Items, Known, Scalar, Value
from headrace._engine.native.library import text

_PLAIN = sum(1 << each for each in range(32, 127) if chr(each) not in "'\\")
_PLAIN_LOW, _PLAIN_HIGH = (
    int.from_bytes(_PLAIN.to_bytes(16, "little")[n : n + 8], "little", signed=True) for n in (0, 8)
)


def represented(c: Compiler, value: Value, in_python: Callable[[], Value]) -> Value:
    cls, contents = c.class_of(value), c.view(value)
    if isinstance(value, Known):
        return in_python()
    if cls is str:
        b, string = c.b, c.string(value)
        is_plain = b.call(text.all_among, *string, _PLAIN_LOW, _PLAIN_HIGH)
        is_plain = b.both(b.call(text.is_ascii, *string), is_plain)
        return c.choose(is_plain, lambda: _joined(c, [Known("'"), value, Known("'")]), in_python)
    # A key may be missing, and a class of the user's might change the container while it is shown.
    inside = [*types.types_in(c.type_of(value))]
    if types.MISSING in inside or any(map(_has_code, inside)):
        return in_python()
    if cls is list and isinstance(contents, Scalar):
        texts = c.a_list(())
        iteration.iterate(c, value, lambda each: lists.append(c, texts, c.call(Known(repr), each)))
        inner = c.call(attributes.load(c, Known(", "), "join"), texts)
        return _joined(c, [Known("["), inner, Known("]")])
    if not (isinstance(contents, Items) and (form := _form_of(contents))):
        return in_python()
    opening, labels, closing = form
    parts: list[Value] = [Known(opening)]
    for place, (label, item) in enumerate(zip(labels, contents.items, strict=True)):
        parts += Known(", " * bool(place) + label), c.call(Known(repr), item)
    return _joined(c, [*parts, Known(closing)])


def _has_code(type_: types.Type) -> bool:
    return isinstance(type_, types.Struct | types.Only) and types.has_code(type_)


def _form_of(contents: Items) -> tuple[str, list[str], str] | None:
    """What comes before the items, before each, and after them."""
    (cls, names, _), bare = contents.kind, [""] * len(contents.items)
    if cls is tuple:
        return "(", bare, ",)" if len(bare) == 1 else ")"
    if cls is list:
        return "[", bare, "]"
    if cls is dict:
        return "{", [f"{name!r}: " for name in names or ()], "}"
    if cls is Row and names is None:
        return "<Row(", bare, ")>"
    if cls is Row or (types.is_named_tuple(cls) and is_generated(member_of(cls, "__repr__"))):
        return f"{cls.__name__}(", [f"{name}=" for name in names or ()], ")"
    return None


def _joined(c: Compiler, parts: Iterable[Value]) -> Value:
    return c.call(attributes.load(c, Known(""), "join"), Items(types.TUPLE, tuple(parts)))

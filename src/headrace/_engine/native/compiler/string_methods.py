"""Methods of `str` and `bytes`. Python does those that need its Unicode tables or are rare."""

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import FALSE, WORD, Flag, Word
from headrace._engine.native.compiler import formatting, iteration, lists
from headrace._engine.native.compiler.characters import by_character
from headrace._engine.native.compiler.context import Compiler, Pair
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.values import NONE, Items, Known, NotCompilable, Scalar, Value
from headrace._engine.native.library import characters, text
from headrace._engine.native.types import BOOL, BYTES, INT, STR, Type

_SHORT_TEXT = 1024
_STRING_BYTES = 2 * WORD
_ANY, _UTF8 = Known(-1), Known("utf-8")


def _own(c: Compiler, string: Value) -> tuple[type, Word, Word]:
    cls = c.class_of(string)
    return cls, *c.string(string, cls)


def in_python(
    c: Compiler, name: str, result: Type | None, string: Value, /, *given: Value, **named: Value
) -> Value:
    """Without a `result`, it is another string."""
    cls, count = c.class_of(string), 1 + len(given)
    real = getattr(cls, name)

    def call(*values: Any) -> Any:
        return real(*values[:count], **dict(zip(named, values[count:], strict=True)))

    arguments = [string, *given, *named.values()]
    return c.ask_python(call if named else real, arguments, result or types.ATOMS[cls])


def _register_in_python(result: Type | None, names: str, *classes: type) -> None:
    for name in names.split():
        method(name, *classes)(
            lambda c, s, /, *a, _name=name, **k: in_python(c, _name, result, s, *a, **k)
        )


_register_in_python(None, "swapcase expandtabs", str, bytes)
_register_in_python(None, "capitalize center ljust rjust", bytes)
_register_in_python(BOOL, "istitle", str, bytes)
_register_in_python(BOOL, "islower isupper", bytes)
_register_in_python(BOOL, "isidentifier isprintable", str)
_register_in_python(types.list_of(STR), "splitlines", str)


def _if_ascii(
    c: Compiler, string: Value, then: Callable[[], Value], otherwise: Callable[[], Value]
) -> Value:
    return c.choose(c.b.call(text.is_ascii, *_own(c, string)[1:]), then, otherwise)


def _past_ascii(c: Compiler, name: str, result: Type | None, string: Value) -> Value:
    if c.class_of(string) is str:
        return by_character(c, name, string)
    return in_python(c, name, result, string)


@method("title", str, bytes)
def _title(c: Compiler, string: Value, /) -> Value:
    cls, start, size = _own(c, string)

    def write() -> Value:
        c.b.call(characters.title, start, size, out := c.allocate(size))
        return c.a_string(out, size, cls)

    return _if_ascii(c, string, write, lambda: in_python(c, "title", None, string))


@method("hex", bytes)
def _hex(c: Compiler, data: Value, /, *given: Value, **named: Value) -> Value:
    if given or named:
        return in_python(c, "hex", STR, data, *given, **named)
    start, size = c.string(data, bytes)
    c.b.call(characters.write_hex, start, size, out := c.allocate(doubled := c.b.mul(size, 2)))
    return c.a_string(out, doubled)


@method("isascii", str, bytes)
def _isascii(c: Compiler, string: Value, /) -> Value:
    return c.a_bool(c.b.call(text.is_ascii, *_own(c, string)[1:]))


def _all_of_class(name: str, c: Compiler, string: Value, /) -> Value:
    cls, start, size = _own(c, string)
    letters = [chr(n) if cls is str else bytes([n]) for n in range(128)]
    bits = sum(getattr(letter, name)() << n for n, letter in enumerate(letters))
    low, high = ((half + 2**63) % 2**64 - 2**63 for half in (bits, bits >> 64))

    def test() -> Value:
        return c.a_bool(
            c.b.both(c.b.test("ne", size, 0), c.b.call(text.all_among, start, size, low, high))
        )

    return _if_ascii(c, string, test, partial(_past_ascii, c, name, BOOL, string))


def _change_case(name: str, c: Compiler, string: Value, /) -> Value:
    cls, start, size = _own(c, string)

    def flip() -> Value:
        out = c.allocate(size)
        c.b.call(text.flip_case, start, size, ord("A" if name == "lower" else "a"), out)
        return c.a_string(out, size, cls)

    return _if_ascii(c, string, flip, partial(_past_ascii, c, name, None, string))


def _strip(name: str, c: Compiler, string: Value, chosen: Value = NONE, /) -> Value:
    b, (cls, start, size) = c.b, _own(c, string)
    end, skip, trim = b.add(start, size), text.skip_any, text.trim_any
    if chosen == NONE and cls is bytes:
        chosen = Known(b" \t\n\r\x0b\x0c")
    more: tuple[Word, ...] = ()
    if chosen == NONE:
        skip, trim = text.skip_space, text.trim_space  # type: ignore[assignment]
    elif cls is bytes or (isinstance(chosen, Known) and c.known(chosen, str).isascii()):
        more = c.string(chosen, cls)
    else:
        return in_python(c, name, None, string, chosen)
    if name != "rstrip":
        start = b.call(skip, start, end, *more)
    if name != "lstrip":
        end = b.call(trim, start, end, *more)
    return c.a_string(start, b.sub(end, start), cls)


@method("split", str, bytes)
def _split(c: Compiler, string: Value, /, sep: Value = NONE, maxsplit: Value = _ANY) -> Value:
    b, (cls, start, size) = c.b, _own(c, string)
    type_ = types.list_of(types.ATOMS[cls])
    if sep == NONE and cls is bytes:
        return in_python(c, "split", type_, string, sep, maxsplit)
    cuts = c.whole(maxsplit)
    part = None if sep == NONE else c.string(sep, cls)
    if part:
        c.require(b.negate(b.test("eq", part[1], 0)), ValueError)
    out = c.allocate(b.mul(b.add(size, 1), _STRING_BYTES))
    if part is None and cuts == -1:
        count = b.call(text.split_at_space, start, size, out)
    elif part is None:
        count = b.call(text.split_at_any_space, start, size, cuts, out)
    elif part[1] == 1 and cuts == -1:
        separator = ord(c.known(sep)) if isinstance(sep, Known) else b.load_byte(part[0])
        count = b.call(text.split_at_byte, start, size, separator, out)
    else:
        count = b.call(text.split_at, start, size, *part, cuts, out)
    c.shrink(b.add(out, b.mul(count, _STRING_BYTES)))
    return c.new_object(Scalar(type_, (out, count, 0)))


@method("rsplit", bytes)
def _rsplit(c: Compiler, string: Value, /, sep: Value = NONE, maxsplit: Value = _ANY) -> Value:
    return in_python(c, "rsplit", types.list_of(BYTES), string, sep, maxsplit)


def _partition(name: str, c: Compiler, string: Value, separator: Value, /) -> Value:
    b, (cls, start, size) = c.b, _own(c, string)
    part = c.string(separator, cls)
    c.require(b.negate(b.test("eq", part[1], 0)), ValueError)
    offset = b.call(text.find if name == "partition" else text.find_last, start, size, *part)
    is_found = b.test("sge", offset, 0)
    before = b.select(is_found, offset, size if name == "partition" else 0)
    after = b.add(before, b.select(is_found, part[1], 0))
    bounds = [(0, before), (before, after), (after, size)]
    parts = (c.a_string(b.add(start, first), b.sub(last, first), cls) for first, last in bounds)
    return Items(types.TUPLE, tuple(parts))


def _has_end(c: Compiler, whole: Pair, part: Pair, is_start: bool) -> Flag:
    b = c.b
    fits = b.test("sge", whole[1], part[1])
    size = b.select(fits, part[1], 0)
    start = whole[0] if is_start else b.add(whole[0], b.sub(whole[1], size))
    return b.both(fits, b.call(text.same, start, part[0], size))


def _affix(name: str, c: Compiler, string: Value, affix: Value, /, *bounds: Value) -> Value:
    cls, start, size = _own(c, string)
    if bounds:
        return in_python(c, name, BOOL, string, affix, *bounds)
    affixes = iteration.fixed_items(c, affix) if c.class_of(affix) is tuple else [affix]
    flags = [
        _has_end(c, (start, size), c.string(each, cls), name == "startswith") for each in affixes
    ]
    return c.a_bool(c.b.either(FALSE, *flags))


def _remove_affix(name: str, c: Compiler, string: Value, affix: Value, /) -> Value:
    b, (cls, start, size) = c.b, _own(c, string)
    part, is_start = c.string(affix, cls), name == "removeprefix"
    cut = b.select(_has_end(c, (start, size), part, is_start), part[1], 0)
    return c.a_string(b.add(start, cut) if is_start else start, b.sub(size, cut), cls)


def _find_from(string: str, part: str, start: int) -> int:
    """A recipe for `find` with a start."""
    start = max(start + len(string), 0) if start < 0 else start
    offset = string[start:].find(part)
    return -1 if offset < 0 or start > len(string) else start + offset


def _find(name: str, c: Compiler, string: Value, part: Value, /, *bounds: Value) -> Value:
    b, (cls, start, size) = c.b, _own(c, string)
    if bounds or c.class_of(part) is not cls:
        if name[0] != "r" and [cls, *map(c.class_of, (part, *bounds))] == [str, str, int]:
            found = c.choose(
                b.test("sle", size, _SHORT_TEXT),
                lambda: c.call(Known(_find_from), string, part, *bounds),
                lambda: in_python(c, "find", INT, string, part, *bounds),
            )
            if name == "index":
                c.require(b.test("sge", c.whole(found), 0), ValueError)
            return found
        return in_python(c, name, INT, string, part, *bounds)
    offset = b.call(
        text.find_last if name[0] == "r" else text.find, start, size, *c.string(part, cls)
    )
    if name.endswith("index"):
        c.require(b.test("sge", offset, 0), ValueError)
    # For a size of -1 the count is -1 too.
    return c.an_int(b.call(text.count_characters, start, offset) if cls is str else offset)


@method("count", str, bytes)
def _count(c: Compiler, string: Value, part: Value, /, *bounds: Value) -> Value:
    cls, start, size = _own(c, string)
    if bounds or c.class_of(part) is not cls:
        return in_python(c, "count", INT, string, part, *bounds)
    wanted = c.string(part, cls)
    c.expect(c.b.negate(c.b.test("eq", wanted[1], 0)), "counts an empty string")
    return c.an_int(c.b.call(text.count_parts, start, size, *wanted))


@method("join", str, bytes)
def _join(c: Compiler, separator: Value, items: Value, /) -> Value:
    b, (cls, *between) = c.b, _own(c, separator)
    contents = iteration.gathered(c, items)
    if isinstance(contents, Items):
        strings = [
            c.split(item, lambda each: c.a_string(*c.string(each, cls), cls))
            for item in contents.items
        ]
        return formatting.concatenate(
            c, [each for s in strings for each in (separator, s)][1:], cls
        )
    start, count, type_ = lists.in_memory(c, contents)
    if type_ is not types.ATOMS[cls]:
        raise NotCompilable(f"joins a list of {type_}")
    size = b.call(text.joined_size, start, count, between[1])
    out = c.allocate(size)
    b.call(text.join, start, count, *between, out)
    return c.a_string(out, size, cls)


@method("replace", str, bytes)
def _replace(c: Compiler, string: Value, old: Value, new: Value, count: Value = _ANY, /) -> Value:
    cls = c.class_of(string)
    c.string(new, cls)
    return c.choose(
        c.b.test("eq", c.string(old, cls)[1], 0),
        lambda: in_python(c, "replace", None, string, old, new, count),
        lambda: _join(c, new, _split(c, string, old, count)),
    )


@method("zfill", str)
def _zfill(c: Compiler, string: Value, width: Value, /) -> Value:
    b, (start, size) = c.b, c.string(string)
    if not (isinstance(width, Known) and 0 <= c.known(width, int) < 100):
        return in_python(c, "zfill", None, string, width)
    lacking = b.sub(c.whole(width), b.call(text.count_characters, start, size))
    lacking = b.select(b.test("sgt", lacking, 0), lacking, 0)
    signs = [b.test("eq", b.load_byte(start), ord(sign)) for sign in "+-"]
    sign = b.widen(b.both(b.test("ne", size, 0), b.either(*signs)))
    zeros = c.a_string(c.string(Known("0" * c.known(width)))[0], lacking)
    rest = c.a_string(b.add(start, sign), b.sub(size, sign))
    return formatting.concatenate(c, [c.a_string(start, sign), zeros, rest])


@function(bytes)
def _bytes(c: Compiler, source: Value, encoding: Value) -> Value:
    c.string(source)
    return _encode(c, source, encoding)


def _is_utf8(encoding: Value) -> bool:
    return encoding in (Known("utf-8"), Known("utf8"), Known("UTF-8"))


@method("encode", str)
def _encode(c: Compiler, string: Value, /, encoding: Value = _UTF8, **more: Value) -> Value:
    if _is_utf8(encoding) and not more:
        return c.a_string(*c.string(string), bytes)
    return in_python(c, "encode", BYTES, string, encoding, **more)


@method("decode", bytes)
def _decode(c: Compiler, data: Value, /, encoding: Value = _UTF8, **more: Value) -> Value:
    if not _is_utf8(encoding) or more:
        return in_python(c, "decode", STR, data, encoding, **more)
    c.require(c.b.call(text.is_utf8, *c.string(data, bytes)), UnicodeDecodeError)
    return c.a_string(*c.string(data, bytes))


for _write, _names in (
    (_all_of_class, "isdigit isalpha isalnum isspace"),
    (_change_case, "lower upper"),
    (_strip, "strip lstrip rstrip"),
    (_partition, "partition rpartition"),
    (_affix, "startswith endswith"),
    (_remove_affix, "removeprefix removesuffix"),
    (_find, "find rfind index rindex"),
):
    for _name in _names.split():
        method(_name, str, bytes)(partial(_write, _name))
for _name in ("isdecimal", "isnumeric"):
    method(_name, str)(partial(_all_of_class, _name))

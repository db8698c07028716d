"""Methods of `str` that are written in the Python that compiles, as `recipes` are."""

from collections.abc import Callable
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import FALSE, TRUE, Flag
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import method
from headrace._engine.native.compiler.string_methods import in_python
from headrace._engine.native.compiler.values import Known, Value
from headrace._engine.native.library import text
from headrace._engine.native.types import BOOL, STR, Type

Recipe = Callable[..., Any]


def _for(
    *signatures: tuple[type, ...], result: Type = STR, needs_ascii: bool = False
) -> Callable[[Recipe], Recipe]:
    """Use the recipe for arguments of these classes. Python does all other calls."""

    def register(recipe: Recipe) -> Recipe:
        name = recipe.__name__.lstrip("_")

        @method(name, str)
        def write(c: Compiler, string: Value, /, *given: Value, **named: Value) -> Value:
            is_usual: Flag = FALSE
            if not named and tuple(map(c.class_of, given)) in signatures:
                is_usual = c.b.call(text.is_ascii, *c.string(string)) if needs_ascii else TRUE
            return c.choose(
                is_usual,
                lambda: c.call(Known(recipe), string, *given),
                lambda: in_python(c, name, result, string, *given, **named),
            )

        return recipe

    return register


def _padding(fill: str, count: int) -> str:
    if len(fill) != 1:
        raise NotImplementedError from None
    return fill * count


@_for((int,), (int, str))
def _ljust(string: str, width: int, fill: str = " ") -> str:
    return string + _padding(fill, width - len(string))


@_for((int,), (int, str))
def _rjust(string: str, width: int, fill: str = " ") -> str:
    return _padding(fill, width - len(string)) + string


@_for((int,), (int, str))
def _center(string: str, width: int, fill: str = " ") -> str:
    lacking = max(width - len(string), 0)
    left = lacking // 2 + (lacking & width & 1)
    return _padding(fill, left) + string + _padding(fill, lacking - left)


@_for((), needs_ascii=True)
def _capitalize(string: str) -> str:
    return string[:1].upper() + string[1:].lower()


@_for((), result=BOOL, needs_ascii=True)
def _islower(string: str) -> bool:
    return string == string.lower() and string != string.upper()


@_for((), result=BOOL, needs_ascii=True)
def _isupper(string: str) -> bool:
    return string == string.upper() and string != string.lower()


@_for((str,), (str, int), result=types.list_of(STR))
def _rsplit(string: str, separator: str, most: int = -1) -> list[str]:
    if not separator:
        raise ValueError
    parts: list[str] = []
    while len(parts) != most:
        before, found, after = string.rpartition(separator)
        if not found:
            break
        parts.append(after)
        string = before
    parts.append(string)
    parts.reverse()
    return parts

"""LIKE, SIMILAR TO and regular expressions."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

from headrace._sql.errors import SqlError
from headrace._sql.expressions import Expr, Literal, constant
from headrace._sql.functions.calls import strict
from headrace._sql.functions.registry import INTEGER, TEXT, function, rule
from headrace._sql.types import BOOLEAN, INT, RAW, STRING, array_of

Pattern = re.Pattern[str]

_TRUTH = BOOLEAN.not_null
_JAVA_CLASSES = {
    "Alpha": "a-zA-Z",
    "Digit": "0-9",
    "Alnum": "a-zA-Z0-9",
    "Upper": "A-Z",
    "Lower": "a-z",
    "Space": r"\s",
    "Punct": r"!-/:-@\[-`{-~",
}


@lru_cache(maxsize=256)
def _java_pattern(text: str) -> Pattern:
    """In Java, classes such as `\\d` match only ASCII, and groups are named by `(?<name>`."""
    text = re.sub(r"(?<!\\)\(\?<(?=[A-Za-z])", "(?P<", text)
    for name, members in _JAVA_CLASSES.items():
        parts = re.split(r"((?<!\\)\[(?:\\.|[^\]])*\])", text)  # the odd ones are in brackets
        spellings = f"[{members}]", members
        text = "".join(p.replace(rf"\p{{{name}}}", spellings[i % 2]) for i, p in enumerate(parts))
    try:
        return re.compile(text, re.ASCII)
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None


@lru_cache(maxsize=256)
def _sql_pattern(is_like: bool, text: str, escape: str = "") -> Pattern:
    if len(escape) > 1:
        raise ValueError(f"ESCAPE takes one character, not {escape!r}")
    for name, members in () if is_like else _JAVA_CLASSES.items():
        text = text.replace(f"[:{name.upper()}:]", " \t\n\r" if name == "Space" else members)
    pieces, characters = [""], iter(text)
    for each in characters:
        if each == escape:
            pieces[-1] += re.escape(next(characters, each))
        elif each == "%":
            pieces.append("")
        else:
            is_plain = is_like or each in ".\\$"
            pieces[-1] += "." if each == "_" else re.escape(each) if is_plain else each
    if is_like and len(pieces) > 2:
        # The earliest place for each middle piece is as good as any, so never search again.
        middle = "".join(f"(?>.*?{piece})" for piece in pieces[1:-1])
        pieces = [pieces[0] + middle, pieces[-1]]
    try:
        return re.compile(".*".join(pieces), re.DOTALL)
    except re.error as error:
        raise ValueError(f"{text!r} is not a pattern: {error}") from None


def _compiled(compile_: Callable[..., Pattern], *texts: Expr) -> Expr:
    """A constant pattern is compiled, and so checked, during planning."""
    args = [TEXT(each) for each in texts]
    values = [each.value for each in args if isinstance(each, Literal) and each.value is not None]
    if len(values) < len(args):
        return strict("PATTERN", compile_, RAW.not_null, *args)
    try:
        return constant(compile_(*values))
    except ValueError as error:
        raise SqlError(f"{error}.") from None


REGEX = partial(_compiled, _java_pattern)


def _like_pattern(text: str, escape: str = "") -> Pattern:
    return _sql_pattern(True, text, escape)


def _similar_pattern(text: str, escape: str = "") -> Pattern:
    return _sql_pattern(False, text, escape)


@rule("LIKE")
def like(text: Expr, pattern: Expr, *escape: Expr) -> Expr:
    value = pattern.value if isinstance(pattern, Literal) and not escape else None
    if isinstance(value, str) and (found := re.fullmatch("(%?)([^%_]*)(%?)", value)):
        codes = "{0} == {1}", "{0}.startswith({1})", "{0}.endswith({1})", "{1} in {0}"
        code = codes[2 * len(found[1]) + len(found[3])]
        return strict("LIKE", code, _TRUTH, TEXT(text), constant(found[2], STRING))
    return _matches("LIKE", text, _compiled(_like_pattern, pattern, *escape))


@rule("SIMILAR")
def similar(text: Expr, pattern: Expr, *escape: Expr) -> Expr:
    return _matches("SIMILAR", text, _compiled(_similar_pattern, pattern, *escape))


def _matches(name: str, text: Expr, pattern: Expr) -> Expr:
    return strict(name, "{1}.fullmatch({0}) is not None", _TRUTH, TEXT(text), pattern)


@function("REGEXP", TEXT, REGEX, returns=_TRUTH)
def contains_match(text: str, regex: Pattern) -> bool:
    """Whether some part of the text matches."""
    return regex.search(text) is not None


@function("REGEXP_EXTRACT", TEXT, REGEX, INTEGER, returns=STRING)
def extract(text: str, regex: Pattern, group: int = 0) -> str | None:
    """A group of the first match. Group 0, the default, is the whole match."""
    found = regex.search(text)
    try:
        return None if found is None else found.group(group)
    except IndexError:
        return None


@function("REGEXP_EXTRACT_ALL", TEXT, REGEX, INTEGER, returns=array_of(STRING))
def extract_all(text: str, regex: Pattern, group: int = 1) -> list[str | None] | None:
    """A group of each match, the first by default."""
    if not 0 <= group <= regex.groups:
        return None
    return [found[group] for found in regex.finditer(text)]


@function("REGEXP_REPLACE", TEXT, REGEX, TEXT, returns=STRING.not_null)
def replace_matches(text: str, regex: Pattern, replacement: str) -> str:
    """Replaces each match. As in Flink, `$1` in the replacement has no special meaning."""
    return regex.sub(replacement.replace("\\", "\\\\"), text)


@function("REGEXP_COUNT", TEXT, REGEX, returns=INT)
def count_matches(text: str, regex: Pattern) -> int:
    """The number of matches."""
    return len(regex.findall(text))


@function("REGEXP_INSTR", TEXT, REGEX, returns=INT)
def position_of_match(text: str, regex: Pattern) -> int:
    """Where the first match starts, counting from 1, or 0."""
    found = regex.search(text)
    return 0 if found is None else found.start() + 1


@function("REGEXP_SUBSTR", TEXT, REGEX, returns=STRING)
def first_match(text: str, regex: Pattern) -> str | None:
    """The first match."""
    return extract(text, regex)

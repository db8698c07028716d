"""Finds the `?` placeholders of a JDBC statement, and the column that each is the value of."""

import re
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

_TOKEN = re.compile(
    r"""
    [eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "(?:[^"]|"")*" | --[^\n]* | /\*.*?\*/
    | \$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$ | \w[\w$]* | \?\?? | \S
    """,
    re.VERBOSE | re.DOTALL,
)
_AFTER_AN_ASSIGNMENT = ",", ";", "where", "from", "returning", "when"
_NO_TABLE_FOLLOWS = "do", "then", "for", "key"

Tokens = list[Any]
"""Words in lower case, quoted names, signs, a placeholder's number, and a list for brackets."""


def number_placeholders(sql: str) -> tuple[str, int]:
    """The statement with `$1` and so on for each `?`, and their count. `??` is a plain `?`."""
    count = 0

    def replace(token: re.Match[str]) -> str:
        nonlocal count
        count += token[0] == "?"
        return {"?": f" ${count} ", "??": "?"}.get(token[0], token[0])

    return _TOKEN.sub(replace, sql), count


@dataclass
class Outline:
    """What a statement does with its placeholders, which count from 0."""

    verb: str
    targets: dict[int, tuple[str, str | int]] = field(default_factory=dict)
    """The table, and the column's name or place, for each that is a column's whole value."""
    conflict_key: list[str] = field(default_factory=list)
    """The columns after `ON CONFLICT`."""


def outline_of(sql: str) -> Outline:
    tokens = _nested(sql)
    outline = Outline(str(tokens[0]) if tokens else "")
    _scan(tokens, outline)
    return outline


def _nested(sql: str) -> Tokens:
    levels: list[Tokens] = [[]]
    count = 0
    for token in (match[0] for match in _TOKEN.finditer(sql)):
        if token == "(":
            levels.append([])
            levels[-2].append(levels[-1])
        elif token == ")" and len(levels) > 1:
            levels.pop()
        elif token == "?":
            levels[-1].append(count)
            count += 1
        elif not token.startswith(("--", "/*")):
            levels[-1].append(token.lower() if token.isascii() and token[0] != '"' else token)
    return levels[0]


def _scan(tokens: Tokens, outline: Outline) -> None:
    table = clause = ""
    names: list[str] = []
    tokens = ["", *tokens, ";"]
    for index in range(1, len(tokens) - 1):
        before, token = tokens[index - 1 : index + 1]
        if token == "into" or (token == "update" and before not in _NO_TABLE_FOLLOWS):
            table = _table_at(tokens, index + 1)
        elif token in ("insert", "select", "set", "on", "returning"):
            clause, names = token, []
        elif token == "values" and clause == "insert":
            clause = token
        elif isinstance(token, list) and clause == "insert":
            names = _names(token)
        elif isinstance(token, list) and clause == "values":
            for place, item in enumerate(_items(token)):
                if len(item) == 1 and isinstance(item[0], int) and place < (len(names) or 1e9):
                    outline.targets[item[0]] = table, names[place] if names else place
        elif isinstance(token, list) and before == "conflict":
            outline.conflict_key = _names(token)
        elif isinstance(token, list):
            _scan(token, outline)
        elif isinstance(token, int) and clause == "set" and before == "=":
            is_whole = (
                tokens[index - 3] in ("set", ",") and tokens[index + 1] in _AFTER_AN_ASSIGNMENT
            )
            if is_whole:
                outline.targets[token] = table, _names([tokens[index - 2]])[0]


def _table_at(tokens: Tokens, index: int) -> str:
    start = end = index + (tokens[index] == "only")
    while tokens[end + 1 : end + 2] == ["."]:
        end += 2
    return "".join(map(str, tokens[start : end + 1]))


def _items(tokens: Tokens) -> list[Tokens]:
    return [[*item] for is_comma, item in groupby(tokens, lambda each: each == ",") if not is_comma]


def _names(tokens: Tokens) -> list[str]:
    """An item that is more than a name gives an empty one."""
    words = [item[0] if len(item) == 1 and type(item[0]) is str else "" for item in _items(tokens)]
    return [word[1:-1].replace('""', '"') if word.startswith('"') else word for word in words]

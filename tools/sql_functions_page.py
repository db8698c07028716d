"""Writes docs/sql-functions.md from the registry of SQL's functions."""

import inspect
from pathlib import Path

from headrace._sql.functions import FUNCTIONS
from headrace._sql.functions.aggregates import AGGREGATES, RANKINGS
from headrace._sql.functions.registry import usage
from headrace._sql.syntax.rewrites import DISTRIBUTIONS

PAGE = Path(__file__).parents[1] / "docs" / "sql-functions.md"
HEAD = """\
# SQL functions

<!-- Made by tools/sql_functions_page.py. Edit the functions' docstrings, and run that. -->

These are the built-in functions of [SQL](sql.md). Unless its line says otherwise, a scalar function
gives NULL if an argument is NULL, and an aggregate leaves NULLs out. The
[reference](sql-reference.md#expressions) has the operators.
"""
TITLES = {
    "logic": "Conditions",
    "arithmetic": "Numbers",
    "mathematics": "Numbers",
    "strings": "Strings",
    "patterns": "Regular expressions",
    "temporal": "Dates and times",
    "collections": "Arrays and maps",
    "json_functions": "JSON",
}
# These have words between their arguments, which the description shows.
SPECIAL = """
    EXTRACT JSON_ARRAY JSON_ARRAYAGG JSON_EXISTS JSON_OBJECT JSON_OBJECTAGG JSON_QUERY JSON_VALUE
"""


def entries():
    """The title, the name, the signature and the description of each."""
    for name, each in FUNCTIONS.items():
        yield TITLES[each.group], name, each.signature, each.description
    for name, build in AGGREGATES.items():
        yield "Aggregates", name, inspect.signature(build), " ".join((build.__doc__ or "").split())
    for name, description in (RANKINGS | DISTRIBUTIONS).items():
        yield "Aggregates", name, inspect.Signature(), description


def page():
    groups = {title: {} for title in [*TITLES.values(), "Aggregates"]}
    for title, name, signature, description in entries():
        if description and name[0].isalpha():
            spelled = f"{name}(...)" if name in SPECIAL.split() else usage(name, signature)
            calls = groups[title].setdefault(description, [])
            calls.append(f"`{name if calls else spelled}`")
    parts = [HEAD]
    for title, rows in groups.items():
        lines = (f"| {', '.join(calls)} | {text} |\n" for text, calls in rows.items())
        table = "".join(sorted(lines))
        parts.append(f"## {title}\n\n| Function | Result |\n|---|---|\n{table}")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())

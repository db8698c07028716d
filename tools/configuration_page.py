"""Rewrites the tables of docs/configuration.md from the definitions in options.py.

python tools/configuration_page.py
"""

import ast
import inspect
import re
import textwrap
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from headrace._engine.core import options
from headrace._engine.core.option_values import pairs

PAGE = Path(__file__).parents[1] / "docs" / "configuration.md"

_GENERATED = re.compile(r"(<!-- generated: (.+) -->\n)(?s:.*?)(<!-- end -->)")
_UNITS = {
    "a duration": {"h": 3_600_000, "min": 60_000, "s": 1000, "ms": 1},
    "a size": {"gb": 1 << 30, "mb": 1 << 20, "kb": 1 << 10, "b": 1},
}
_JOB_PARAMETERS = options.Option(options.JOB_PARAMETERS_KEY, pairs, {})


def rewritten(page: str, source: str) -> str:
    """The page, with what lies between each pair of markers made anew."""
    parts = {topic: _table(rows) for topic, rows in _meanings_by_topic(source).items()}
    parts["Storage keys"] = _listed(options.STORAGE_KEYS)
    parts["Ignored keys"] = _listed(sorted(options.IGNORED_KEYS))
    places = [match[2] for match in _GENERATED.finditer(page)]
    if sorted(places) != sorted(parts):
        raise ValueError(f"the page has places for {places}, but the code has {list(parts)}")
    return _GENERATED.sub(lambda match: f"{match[1]}\n{parts[match[2]]}\n\n{match[3]}", page)


def _meanings_by_topic(source: str) -> dict[str, list[tuple[options.Option, str]]]:
    topics, lines = defaultdict(list), source.splitlines()
    for statement, following in pairwise(ast.parse(source).body):
        match statement, following:
            case (
                ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)),
                ast.Expr(ast.Constant(str(meaning))),
            ):
                value = _JOB_PARAMETERS if name == "JOB_PARAMETERS_KEY" else getattr(options, name)
                if isinstance(value, options.Option):
                    above = "\n".join(lines[: statement.lineno])
                    topic = re.findall("^# Topic: (.+)", above, re.MULTILINE)[-1]
                    topics[topic].append((value, " ".join(meaning.split())))
    explained = {option.key for rows in topics.values() for option, _ in rows}
    if missing := {option.key for option in options.OPTIONS.values()} - explained:
        raise ValueError(f"options.py has no meaning below {', '.join(sorted(missing))}")
    return topics


def _table(rows: list[tuple[options.Option, str]]) -> str:
    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    for option, meaning in rows:
        keys = "<br>or ".join(f"`{key}`" for key in (option.key, *option.aliases))
        kind = _kind(option)
        takes = "" if kind in ("text", "true or false") else f" *{kind[0].upper()}{kind[1:]}.*"
        lines.append(f"| {keys} | {_default(option, kind)} | {meaning}{takes} |")
    return "\n".join(lines)


def _kind(option: options.Option) -> str:
    """What its parser says that it needs, without the examples."""
    try:
        option.parse(None)
    except ValueError as expected:
        return re.sub(",? such as .*", "", str(expected))
    raise ValueError(f"the parser of {option.key} takes None")


def _default(option: options.Option, kind: str) -> str:
    value = option.default
    if value in ("", -1, {}, ()):
        return ""
    spelling = str(value).lower() if isinstance(value, bool) else str(value)
    if units := value and _UNITS.get(kind.partition(" of ")[0]):
        spelling = next(f"{value // n} {unit}" for unit, n in units.items() if value % n == 0)
    return f"`{spelling}`"


def _listed(patterns: list[str] | tuple[str, ...]) -> str:
    text = ", ".join(f"`{pattern}`" for pattern in patterns)
    return textwrap.fill(text, 100, break_on_hyphens=False)


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text(), inspect.getsource(options)))

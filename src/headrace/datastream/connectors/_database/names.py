"""Checks on the names of tables and columns that users give."""

from collections.abc import Sequence

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.secrets import without_secrets


def checked_name(call: str, name: str) -> str:
    if not require_instance(call, name, str) or "\0" in name:
        raise ValueError(f"{call}() needs the name of a table or column, not {name!r}")
    if "://" in name and (shown := without_secrets(name)) != name:
        raise ValueError(f"{call}() needs the name of a table or column, not {shown}")
    return name


def checked_names(call: str, names: str | Sequence[str]) -> list[str]:
    given = [names] if isinstance(names, str) else names
    listed = [checked_name(call, name) for name in require_instance(call, given, list, tuple)]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"{call}() needs one or more different columns, not {listed}")
    return listed

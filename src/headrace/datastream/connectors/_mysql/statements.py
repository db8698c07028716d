"""A statement with `?` placeholders, and running it for many rows."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import pymysql

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.log import count_of, log
from headrace.datastream.connectors._database.rejects import refused_among
from headrace.datastream.connectors._database.rows import shown
from headrace.datastream.connectors._database.statement_batches import DELETE, REJECT, RUN, Action
from headrace.datastream.connectors._mysql.markers import create_if_missing
from headrace.datastream.connectors._mysql.session import (
    Connection,
    explain,
    is_about_a_row,
    quoted,
    run,
)

_NAME = r"(?:`(?:[^`]|``)+`|[\w$]+)"
_SKIPPED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|(?:--\s|#)[^\n]*|/\*.*?\*/"""
_PLACEHOLDER = re.compile(rf"{_SKIPPED}|(\?)", re.DOTALL)
_PLAIN_INSERT = re.compile(
    rf"""(?P<head>\s*(?:insert(?:\s+ignore)?|replace)\s+into\s+(?P<table>{_NAME})\s*
        (?:\((?P<columns>\s*{_NAME}\s*(?:,\s*{_NAME}\s*)*)\))?\s*values?\s*)
    (?P<row>\(\s*\?\s*(?:,\s*\?\s*)*\))(?P<tail>\s*(?:(?:on\s+duplicate|as)\s.*|;\s*)?)""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_STATEMENT_CHARACTERS = 1 << 18
_REJECTS_COLUMNS = """target text, data longtext, reason text,
    at timestamp DEFAULT current_timestamp"""


class Target(NamedTuple):
    """A checkpoint holds it as a plain tuple, so that restored rows keep their own statement."""

    database: str
    sql: str
    delete_sql: str


class PlainInsert(NamedTuple):
    """A statement that inserts one row of placeholders, so that many rows can share it."""

    head: str
    tail: str
    table: str
    columns: list[str]
    """Empty if it names none."""

    @staticmethod
    def of(sql: str) -> "PlainInsert | None":
        if not (match := _PLAIN_INSERT.fullmatch(sql)):
            return None
        names = [_unquoted(name) for name in re.findall(_NAME, match["columns"] or "")]
        return PlainInsert(match["head"], match["tail"], _unquoted(match["table"]), names)


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") else name


def pieces_of(sql: str) -> list[str]:
    """The text around the placeholders."""
    places = [match.start() for match in _PLACEHOLDER.finditer(sql) if match[1]]
    return [
        sql[start + 1 : stop]
        for start, stop in zip([-1, *places], [*places, len(sql)], strict=True)
    ]


def insert_sql(table: str, columns: list[str], key: list[str]) -> str:
    names = [*map(quoted, columns)]
    sql = f"INSERT INTO {quoted(table)} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
    updates = ", ".join(f"{name} = VALUES({name})" for name in names)
    return f"{sql} ON DUPLICATE KEY UPDATE {updates}" if key else sql


def delete_sql(table: str, key: list[str]) -> str:
    return f"DELETE FROM {quoted(table)} WHERE {' AND '.join(f'{quoted(n)} <=> ?' for n in key)}"


def _filled(connection: Connection, sql: str, rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    """PyMySQL's `executemany` goes wrong with a `%` or a placeholder after the row of values."""
    literal, insert = connection.escape, PlainInsert.of(sql)
    if insert is None or len(pieces_of(insert.tail)) > 1:
        first, *pieces = pieces_of(sql)
        for row in rows:
            yield first + "".join(f" {literal(v)} {p}" for v, p in zip(row, pieces, strict=True))
        return
    waiting, size = [], 0
    for number, row in enumerate(rows, 1):
        waiting.append(text := ",".join(map(literal, row)))
        size += len(text)
        if size >= _STATEMENT_CHARACTERS or number == len(rows):
            yield f"{insert.head}({'),('.join(waiting)}){insert.tail}"
            waiting, size = [], 0


def set_up_rejects(connection: Connection, name: str) -> None:
    create_if_missing(connection, name, _REJECTS_COLUMNS)
    run(connection, f"SELECT target, data, reason FROM {quoted(name)} LIMIT 0")


def run_actions(
    connection: Connection, target: Target, rejects: str | None, actions: list[Action]
) -> None:
    statements = {RUN: target.sql, DELETE: target.delete_sql}

    def write(some: list[Action]) -> None:
        for action, alike in groupby(some, itemgetter(0)):
            for sql in _filled(connection, statements[action], [values for _, values in alike]):
                run(connection, sql)

    def write_all_or_none(some: list[Action]) -> str | None:
        run(connection, "SAVEPOINT headrace")
        try:
            write(some)
        except pymysql.Error as error:
            if not is_about_a_row(error):
                raise
            run(connection, "ROLLBACK TO SAVEPOINT headrace")
            return explain(error)
        return None

    aside = [values for action, values in actions if action == REJECT]
    actions = [each for each in actions if each[0] != REJECT]
    if rejects is None:
        if aside:  # the sink had a table for them when the checkpoint was taken
            raise BadRecordError(aside[0][1])
        write(actions)
        return
    refused = refused_among(actions, write_all_or_none)
    aside += [(shown([*values], whole=True), reason) for (_, values), reason in refused]
    if aside:
        name = insert.table if (insert := PlainInsert.of(target.sql)) else target.sql
        texts = [
            [text.encode("ascii", "backslashreplace").decode() for text in (name, *each)]
            for each in aside
        ]
        for sql in _filled(
            connection, insert_sql(rejects, ["target", "data", "reason"], []), texts
        ):
            run(connection, sql)
        log.warning("%r refused %s, kept in %r", name, count_of(len(aside), "row"), rejects)

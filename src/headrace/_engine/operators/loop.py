"""Writes the source of one fused loop. Each operator adds the lines for one record.

The loop is a generator, which yields now and then from inside anything that makes many records out
of one. That lets a task suspend when its output is full.

A record is a value, yet copying each one would cost more than most functions do. So the writer
tracks who else may hold the object, and copies only where that could show.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from types import FrameType
from typing import Any, NamedTuple

from headrace._engine.core.places import NO_ORIGIN
from headrace._engine.effects.analysis import is_self_contained
from headrace._engine.operators.inlining import (
    Expression,
    as_expression,
    passive_classes,
    with_frame,
)
from headrace._engine.state.copying import ATOMS, isolate
from headrace._engine.state.key_groups import checked_key
from headrace._engine.state.tables import MISSING

FILE_NAME = "<headrace chain>"
_RECORDS_BETWEEN_YIELDS = 128

Run = Callable[..., Iterator[None]]


class Sharing(IntEnum):
    OWNED = 0
    """Nothing else holds the record."""
    REUSABLE = 1
    """Its maker may change it later: copy before keeping it."""
    HELD = 2
    """State or a sibling branch holds it: also copy before a function may change it."""


class Record(NamedTuple):
    """The variables that hold a record at one point of the loop."""

    value: str
    timestamp: str = "None"
    sharing: Sharing = Sharing.OWNED
    key: str | None = None

    def replaced(self, value: str, sharing: Sharing) -> "Record":
        """Another record with the same timestamp."""
        return Record(value, self.timestamp, sharing)


class Emitter(NamedTuple):
    """How an operator's lines hand on to the rest of the chain."""

    record: Callable[[Record], None]
    """Writes the rest of the chain in place, for one record. Use it once at most."""

    outputs: Callable[[str], None]
    """Sends an expression's outputs through a loop of their own, which suits the rarer paths."""


class Site(NamedTuple):
    """Whose line it is, and the variable that holds its input, for error reports."""

    operator: Any
    value: str | None
    key: str | None = None


def site_of(frame: FrameType, line: int) -> Site | None:
    if frame.f_code.co_filename != FILE_NAME:
        return None
    site: Site | None = frame.f_globals["__sites__"].get(line)
    return site


def origin_in(frame: FrameType) -> int:
    """The origin of the record that a loop's frame has come to."""
    variables = frame.f_locals
    if "value" not in variables:
        return NO_ORIGIN
    origin: int = eval(frame.f_globals["__origin__"], frame.f_globals, variables)
    return origin


class Loop:
    """`parameters` are those of the function that is written."""

    def __init__(self, *parameters: str) -> None:
        self.origin = repr(NO_ORIGIN)
        """An expression for the current record's origin, which costs nothing until it is used."""
        self._parameters = parameters
        self._origin_variable: str | None = None
        self._is_over_columns = False
        self._prologue: list[tuple[str, Site | None]] = []
        self._lines: list[tuple[str, Site | None]] = []
        self._epilogue: list[tuple[str, Site | None]] = []
        self._depth = 1
        self._site: Site | None = None
        self._names = 0
        self._namespace: dict[str, Any] = {
            "ATOMS": ATOMS,
            "MISSING": MISSING,
            "isolate": isolate,
            "checked_key": checked_key,
            "with_frame": with_frame,
        }

    def variable(self, hint: str) -> str:
        self._names += 1
        return f"{hint}_{self._names}"

    def bind(self, value: Any, hint: str = "constant") -> str:
        """A name for an object that stays the same."""
        name = self.variable(hint)
        self._namespace[name] = value
        return name

    def hoist(self, expression: str, hint: str) -> str:
        """A variable for what changes only between runs of the loop."""
        name = self.variable(hint)
        self._prologue.append((f"    {name} = {expression}", self._site))
        return name

    def count(self, tally: Any) -> None:
        """Count a record, in a local variable until the loop ends."""
        passed = self.hoist("0", "passed")
        self.line(f"{passed} += 1")
        self._epilogue.append((f"    {self.bind(tally, 'tally')}.records += {passed}", None))

    def line(self, *lines: str) -> None:
        self._lines += [("    " * self._depth + text, self._site) for text in lines]

    def assign(self, expression: str, hint: str = "value") -> str:
        name = self.variable(hint)
        self.line(f"{name} = {expression}")
        return name

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        length = len(self._lines)
        yield
        if len(self._lines) == length:
            self.line("pass")
        self._depth -= 1

    @contextmanager
    def each_record(self, *names: str) -> Iterator[None]:
        """A `for` with a variable for each parameter but the last, which has the origins."""
        *columns, origins = self._parameters
        columns[0] = unread = self.hoist(f"iter({columns[0]})", "unread")
        self.origin, self._is_over_columns = f"{origins}[~{unread}.__length_hint__()]", True
        header = len(self._lines)
        with self.block("for"):  # which is completed once the body has said what it needs
            yield
        if self._origin_variable:
            names, columns = (*names, self._origin_variable), [*columns, origins]
        records = f"zip({', '.join(columns)})" if len(columns) > 1 else unread
        self._lines[header] = f"    for {', '.join(names)} in {records}:", None

    def columns_of(self, record: Record) -> str | None:
        """All the values, timestamps and origins, if the loop has done nothing to a record yet."""
        is_first_line = self._is_over_columns and self._lines[-1][0].strip() == "for:"
        if not is_first_line or (record.value, record.sharing) != ("value", Sharing.OWNED):
            return None
        timestamps = "[None] * len(values)" if record.timestamp == "None" else "timestamps"
        return f"values, {timestamps}, origins"

    def frequent_origin(self) -> str:
        """As `origin`, but quicker for a line that most records pass."""
        if self._is_over_columns:
            self._origin_variable = "origin"
        return self._origin_variable or self.origin

    @contextmanager
    def expansion(self, header: str) -> Iterator[None]:
        """A `for` over what one record became, which may be any number of records."""
        with self.block(header):
            yield
            self.line(
                "fuel -= 1", "if fuel < 0:", f"    fuel = {_RECORDS_BETWEEN_YIELDS}", "    yield"
            )

    @contextmanager
    def site(self, operator: Any, value: str | None, key: str | None = None) -> Iterator[None]:
        outer, self._site = self._site, Site(operator, value, key)
        yield
        self._site = outer

    def expression(self, function: Callable[..., Any], *arguments: str) -> Expression | None:
        # A debugger or a coverage tool must see the real call.
        return None if sys.gettrace() else as_expression(function, arguments, self.bind)

    def call(self, function: Callable[..., Any], *arguments: str, source: str | None = None) -> str:
        """Call the function, or put its expression (or `source` in place of that) inline."""
        name, given = self.bind(function, "function"), ", ".join(arguments)
        expression = self.expression(function, *arguments)
        if expression is None:
            return self.assign(f"{name}({given})")
        result = self.variable("value")
        self.line(
            "try:",
            f"    {result} = {source or expression.source}",
            "except Exception as error:",
            f"    raise with_frame(error, {name}, {expression.line}, {given})",
        )
        return result

    def owned(self, record: Record) -> Record:
        """The record, fit to be kept."""
        if record.sharing is Sharing.OWNED:
            return record
        value = record.value
        copy, item = self.assign(value), self.variable("item")
        self.line(
            f"if type({value}) is tuple:",
            f"    for {item} in {value}:",
            f"        if type({item}) not in ATOMS:",
            f"            {copy} = isolate({value})",
            "            break",
            f"elif type({value}) not in ATOMS:",
            f"    {copy} = isolate({value})",
        )
        return record._replace(value=copy, sharing=Sharing.OWNED)

    def given_to(self, function: Callable[..., Any], record: Record, *more: str) -> Record:
        """The record, fit to be the first argument of a function that may change it."""
        if record.sharing is not Sharing.HELD:
            return record
        expression = self.expression(function, record.value, *more)
        return self._read_by(expression, record) if expression else self.owned(record)

    def _read_by(self, expression: Expression, record: Record) -> Record:
        """Copy a record that reading could change, as it does a `defaultdict`."""
        tests = []
        for operand, name in dict.fromkeys(expression.operands):
            if record.value in operand.reads:
                kind = f"type({operand.source})"
                if name is None:
                    tests.append(f"{kind} in ATOMS")
                else:
                    is_passive = f"{self.bind(passive_classes(name), 'passive')}[{kind}]"
                    tests.append(f"({kind} is tuple or {is_passive})")
        if not tests:
            return record
        value, copy = record.value, self.variable("value")
        self.line(
            "try:",
            f"    is_passive = {' and '.join(tests)}",
            "except Exception:",  # which the expression itself will raise
            "    is_passive = True",
            f"{copy} = {value} if is_passive else isolate({value})",
        )
        return record._replace(value=copy)

    def fold(self, function: Callable[..., Any], record: Record, *arguments: str) -> str:
        """Call a function that merges the record into an accumulator, which state will keep."""
        expression = self.expression(function, *arguments)
        if expression and record.sharing is Sharing.OWNED:
            return self.call(function, *arguments)
        original = record.value
        record = self._read_by(expression, record) if expression else self.owned(record)
        arguments = tuple(record.value if each == original else each for each in arguments)
        if not (expression := self.expression(function, *arguments)):
            return self.call(function, *arguments)

        def copied(part: Expression) -> str:
            if record.value not in part.reads:
                return part.source
            item = self.variable("item")
            is_atom = f"type({item} := {part.source}) is int or type({item}) in ATOMS"
            return f"({item} if {is_atom} else isolate({item}))"

        parts = expression.parts
        source = f"({', '.join(map(copied, parts))},)" if parts else copied(expression)
        return self.call(function, *arguments, source=source)

    def check_key(self, key: str | None) -> None:
        self.line(
            f"if type({key}) is not int and type({key}) is not str:",
            f"    {key} = checked_key({key})",
        )

    def compile(self) -> Run:
        lines = [
            (f"def run({', '.join(self._parameters)}):", None),
            (f"    fuel = {_RECORDS_BETWEEN_YIELDS}", None),
            *self._prologue,
            *self._lines,
            *self._epilogue,
            ("    yield from ()", None),
        ]
        self._namespace["__sites__"] = {n: site for n, (_, site) in enumerate(lines, start=1)}
        self._namespace["__origin__"] = self.origin
        exec(compile("\n".join(text for text, _ in lines), FILE_NAME, "exec"), self._namespace)
        run: Run = self._namespace["run"]
        return run


def sharing_after(function: Callable[..., Any], record: Record, has_state: bool) -> Sharing:
    """Who may hold what `function` returns for this record."""
    if is_self_contained(function):
        return record.sharing
    return Sharing.HELD if has_state else max(record.sharing, Sharing.REUSABLE)

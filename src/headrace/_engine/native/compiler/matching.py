"""The patterns of `match`. A path that fails one is put aside, and the other goes on."""

import ast
from collections.abc import Sequence
from datetime import date, datetime, timedelta

from headrace._engine.core.row import Row
from headrace._engine.native import types
from headrace._engine.native.backend.ir import FALSE, Flag
from headrace._engine.native.compiler import (
    attributes,
    comparison,
    dicts,
    expressions,
    iteration,
    lists,
    special,
)
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.paths import Edge
from headrace._engine.native.compiler.values import NONE, Known, NotCompilable, Value

_MATCH_THEMSELVES = bool, bytes, dict, float, int, list, str, tuple


def fit(c: Compiler, subject: Value, pattern: ast.pattern, failed: list[Edge]) -> None:
    """Names are bound only once the whole pattern fits, as Python does it."""
    matcher = _Matcher(c, failed)
    matcher.fit(subject, pattern)
    for name, place in matcher.captures.items():
        expressions.store_name(c, name, c.env.places.pop(place))


class _Matcher:
    def __init__(self, c: Compiler, failed: list[Edge]) -> None:
        self._c, self._failed = c, failed
        self.captures: dict[str, object] = {}

    def _go_on(self, yes: list[Edge], no: list[Edge]) -> None:
        self._failed += [edge._replace(value=NONE) for edge in no]
        self._c.join([edge._replace(value=NONE) for edge in yes])

    def _need(self, verdict: Value) -> None:
        self._go_on(*comparison.truth(self._c, verdict))

    def _need_flag(self, flag: Flag) -> None:
        self._go_on(*self._c.fork(flag))

    def _capture(self, name: str | None, value: Value) -> None:
        if name:
            self._c.env.places[self.captures.setdefault(name, object())] = value

    def fit(self, subject: Value, pattern: ast.pattern) -> None:
        c = self._c
        match pattern:
            case ast.MatchValue(value):
                self._need(comparison.equal(c, subject, expressions.evaluate(c, value)))
            case ast.MatchSingleton(constant):
                self._need(comparison.identical(c, subject, Known(constant)))
            case ast.MatchAs(inner, name):
                if inner:
                    self.fit(subject, inner)
                self._capture(name, subject)
            case ast.MatchOr(patterns):
                self._any(subject, patterns)
            case ast.MatchSequence(patterns):
                c.split(subject, lambda each: self._sequence(each, patterns))
            case ast.MatchMapping(rest=None):
                c.split(subject, lambda each: self._mapping(each, pattern))
            case ast.MatchClass():
                c.split(subject, lambda each: self._instance(each, pattern))
            case _:
                raise NotCompilable("matches the rest of a dict")

    def _any(self, subject: Value, patterns: Sequence[ast.pattern]) -> None:
        c, outer, fitted, waiting = self._c, self._failed, list[Edge](), [self._c.leave()]
        for each in patterns:
            self._failed = []
            fitted += c.together(waiting, lambda each=each: self.fit(subject, each))  # type: ignore[misc]
            waiting = self._failed
        self._failed = outer
        self._go_on(fitted, waiting)

    def _need_class(self, subject: Value, is_wanted: bool) -> None:
        cls = self._c.class_of(subject)
        is_usual = cls in (*_MATCH_THEMSELVES, type(None), date, datetime, timedelta)
        if not is_wanted:
            if not (is_usual or (cls is not Row and iteration.is_sequence(cls))):
                raise NotCompilable(f"matches a {cls.__name__} against a sequence or a dict")
            self._need_flag(FALSE)

    def _sequence(self, subject: Value, patterns: Sequence[ast.pattern]) -> None:
        c, cls = self._c, self._c.class_of(subject)
        self._need_class(subject, cls is not Row and iteration.is_sequence(cls))
        star = next((n for n, each in enumerate(patterns) if type(each) is ast.MatchStar), None)
        length, least = lists.length(c, subject), len(patterns) - (star is not None)
        if isinstance(length, int) and length < least:
            self._need_flag(FALSE)
        self._need_flag(c.b.test("eq" if star is None else "sge", length, least))
        items = iteration.unpack(c, subject, len(patterns), star)
        for item, each in zip(items, patterns, strict=True):
            if isinstance(each, ast.MatchStar):
                self._capture(each.name, item)
            else:
                self.fit(item, each)

    def _mapping(self, subject: Value, pattern: ast.MatchMapping) -> None:
        c = self._c
        self._need_class(subject, c.class_of(subject) in types.DICTS)
        if not all(isinstance(key, ast.Constant) for key in pattern.keys):
            raise NotCompilable("matches keys that are not literals")
        for key, each in zip(pattern.keys, pattern.patterns, strict=True):
            value = dicts.find(c, subject, expressions.evaluate(c, key))
            self._go_on(*dicts.presence(c, value))
            self.fit(value, each)

    def _instance(self, subject: Value, pattern: ast.MatchClass) -> None:
        c = self._c
        cls = c.known(expressions.evaluate(c, pattern.cls), type)
        self._need(Known(special.is_instance(c, subject, cls)))
        if cls in _MATCH_THEMSELVES and len(pattern.patterns) == 1 and not pattern.kwd_attrs:
            self.fit(subject, pattern.patterns[0])
            return
        names = [*getattr(cls, "__match_args__", ())[: len(pattern.patterns)], *pattern.kwd_attrs]
        patterns = [*pattern.patterns, *pattern.kwd_patterns]
        if len(set(names)) != len(patterns):
            c.give_up("has a pattern that does not fit its class")
        with c.inside(c.frame, ()):  # a missing attribute is no error here, so no `except` sees it
            values = [attributes.load(c, subject, name) for name in names]
        for value, each in zip(values, patterns, strict=True):
            self.fit(value, each)

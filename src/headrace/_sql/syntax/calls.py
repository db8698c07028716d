"""Parses calls, among them those with words between their arguments, such as `TRIM(a FROM b)`."""

from dataclasses import replace
from typing import Any

from headrace._sql.errors import located, unsupported
from headrace._sql.expressions import FALSE, TRUE, Literal, constant
from headrace._sql.syntax import tree
from headrace._sql.syntax.tokens import TokenParser
from headrace._sql.syntax.translation import Parsed, expression_of
from headrace._sql.types import INT, NULL, STRING

Arguments = tuple[tree.Expression, ...]

_WORDS_BETWEEN = {
    "SUBSTRING": ("FROM", "FOR"),
    "POSITION": ("IN", "FROM"),
    "OVERLAY": ("PLACING", "FROM", "FOR"),
}
_TRIMS = {"BOTH": "TRIM", "LEADING": "LTRIM", "TRAILING": "RTRIM"}
_NULL = tree.Value(Literal(None, NULL))
_ZERO = tree.Value(constant(0, INT))


class CallParser(TokenParser):
    def value(self) -> tree.Expression:
        return self.translated(self._parse_disjunction())

    def operand(self) -> tree.Expression:
        """An expression without comparisons or logic at its top."""
        return self.translated(self._parse_bitwise())

    def translated(self, parsed: Any) -> tree.Expression:
        if parsed is None:
            word = self.word_at(self._index)
            is_keyword = word.isalpha() and word != "FROM"
            self.fail("an expression", f" As a name, write `{self._curr.text}`." * is_keyword)
        with located(self.place_of(self._prev)):
            return expression_of(parsed)

    def keyword(self, word: str) -> tree.Value:
        """A word such as a unit of time, as an argument."""
        return tree.Value(constant(word, STRING))

    def arguments(self) -> Arguments:
        return () if self.accept("(", ")") else self.listed(self.value)

    def call(self, name: str) -> tree.Expression:
        """What follows a function's name."""
        place = self.place_of(self._prev)
        self.expect("(")
        if name in ("CAST", "TRY_CAST"):
            value = self.value()
            self.expect("AS")
            cast = tree.Cast(value, self.sql_type(), name == "TRY_CAST", place=place)
            self.expect(")")
            return cast
        distinct = self.optional("DISTINCT", "ALL") == "DISTINCT"
        call = self._trim() if name == "TRIM" else tree.Apply(name, self._arguments_of(name))
        nulls = self.optional("IGNORE NULLS", "RESPECT NULLS")
        if self.peek("ORDER BY"):
            raise unsupported("ORDER BY inside an aggregate", self.place_of(self._curr))
        self.expect(")")
        nulls = nulls or self.optional("IGNORE NULLS", "RESPECT NULLS")
        call = replace(call, distinct=distinct, ignores_nulls=nulls == "IGNORE NULLS", place=place)
        if self.accept("FILTER", "(", "WHERE"):
            call = replace(call, condition=self.value())
            self.expect(")")
        if self.accept("OVER"):
            call = replace(
                call, over=self.bracketed(self.window) if self.peek("(") else self.name()
            )
        return call

    def _arguments_of(self, name: str) -> Arguments:
        if name.startswith("JSON_") and (found := self._json_arguments(name)):
            return found
        if self.peek(")"):
            return ()
        if name in ("EXTRACT", "TIMESTAMPADD", "TIMESTAMPDIFF"):
            unit = self.keyword(self.any_word("a unit such as DAY"))
            self.expect("FROM" if name == "EXTRACT" else ",")
            return unit, *self.commas(self.value)
        args = [self.operand() if name == "POSITION" else self.value()]
        if name in ("FLOOR", "CEIL", "CEILING") and self.accept("TO"):
            args.append(self.keyword(self.any_word("a unit such as DAY")))
        while self.optional(",", *_WORDS_BETWEEN.get(name, ())):
            args.append(self.value())
        return tuple(args)

    def _trim(self) -> tree.Apply:
        name = _TRIMS[self.optional(*_TRIMS) or "BOTH"]
        first = () if self.peek("FROM") else (self.value(),)
        return tree.Apply(name, (self.value(), *first) if self.accept("FROM") else first)

    def _json_arguments(self, name: str) -> Arguments:
        if name.removesuffix("AGG") in ("JSON_OBJECT", "JSON_ARRAY"):
            return self._json_constructor("OBJECT" in name)
        if name not in ("JSON_VALUE", "JSON_QUERY", "JSON_EXISTS"):
            return ()
        document, path = self.value(), self.expect(",") and self.operand()
        if name == "JSON_EXISTS":
            on_error = self.optional("TRUE", "FALSE", "UNKNOWN", "ERROR")
            if on_error:
                self.expect("ON", "ERROR")
            return document, path, self.keyword(on_error or "FALSE")
        returning = self.sql_type() if self.accept("RETURNING") else STRING
        if name == "JSON_VALUE":
            return document, path, tree.Cast(_NULL, returning), *self._json_behaviours()
        if not (returning.is_text or (returning.name == "ARRAY" and returning.parts[0].is_text)):
            raise unsupported(f"JSON_QUERY that returns {returning}", self.place_of(self._prev))
        wrapper = self.optional("WITHOUT", "WITH CONDITIONAL", "WITH UNCONDITIONAL", "WITH")
        if wrapper:
            self.one_of("ARRAY WRAPPER", "WRAPPER")
        wrapper = {"WITH": "UNCONDITIONAL"}.get(wrapper, wrapper.removeprefix("WITH "))
        clauses = self.keyword(wrapper), *self._json_behaviours()[::2]
        return document, path, *clauses, tree.Cast(_NULL, returning)

    def _json_behaviours(self) -> Arguments:
        """A behaviour and its default for ON EMPTY, and then the same for ON ERROR."""
        found: dict[str, Arguments] = dict.fromkeys(("EMPTY", "ERROR"), (self.keyword(""), _NULL))
        while kind := self.optional("NULL", "ERROR", "DEFAULT", "EMPTY ARRAY", "EMPTY OBJECT"):
            default = self.operand() if kind == "DEFAULT" else _NULL
            self.expect("ON")
            found[self.one_of("EMPTY", "ERROR")] = self.keyword(kind), default
        return *found["EMPTY"], *found["ERROR"]

    def _json_constructor(self, is_object: bool) -> Arguments:
        def entry() -> Arguments:
            if not is_object:
                return (self.value(),)
            if self.word_at(self._index + 1) not in ("VALUE", ":"):
                self.accept("KEY")
            key = self.operand()
            self.one_of("VALUE", ":", ",")
            return key, self.value()

        entries = () if self.peek(")") else self.commas(entry)
        on_null = self.optional("NULL ON NULL", "ABSENT ON NULL")
        keeps_nulls = on_null == "NULL ON NULL" if on_null else is_object
        return tree.Value(TRUE if keeps_nulls else FALSE), *(a for each in entries for a in each)

    def ordering(self) -> tree.Ordering:
        value, descending = self.value(), self.optional("ASC", "DESC") == "DESC"
        nulls = self.optional("NULLS FIRST", "NULLS LAST")
        return tree.Ordering(value, descending, nulls == "NULLS FIRST" if nulls else not descending)

    def _parse_order(self, this: Any = None, *args: Any, **kwargs: Any) -> Any:
        return Parsed.of(self.commas(self.ordering)) if self.accept("ORDER BY") else this

    def window(self) -> tree.Window:
        partition = self.commas(self.value) if self.accept("PARTITION BY") else ()
        order = self.commas(self.ordering) if self.accept("ORDER BY") else ()
        if not (unit := self.optional("ROWS", "RANGE")):
            return tree.Window(partition, order)
        is_between = self.accept("BETWEEN")
        preceding = self._frame_bound("PRECEDING")
        following = self.expect("AND") and self._frame_bound("FOLLOWING") if is_between else _ZERO
        return tree.Window(
            partition, order, unit == "ROWS", preceding, following, following is None
        )

    def _frame_bound(self, direction: str) -> tree.Expression | None:
        if self.accept("CURRENT", "ROW"):
            return _ZERO
        bound = None if self.accept("UNBOUNDED") else self.operand()
        if bound is None:
            self.expect(direction)
        elif self.one_of("PRECEDING", "FOLLOWING") != direction:
            return tree.Apply("NEGATE", (bound,))
        return bound

"""Flink's dialect of queries and expressions, for sqlglot.

sqlglot parses clauses and operators. This module parses the operands that Flink spells in its own
way, which are literals, calls and tables, and wraps each in a `Parsed`. It overrides private
methods of sqlglot's parser, which is why the major version of sqlglot is pinned.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import TokenType
from sqlglot.tokens import Tokenizer

from headrace._sql.errors import SqlError, located, unsupported
from headrace._sql.expressions import Literal, constant
from headrace._sql.syntax import literals, tree
from headrace._sql.syntax.calls import CallParser
from headrace._sql.syntax.translation import Parsed, query_of
from headrace._sql.types import NULL, STRING

# Every other word is a plain name to sqlglot, so that a column may be called `text` or `key`.
_KEYWORDS = """
    || >= <= <> != => ALL AND ASC AS BETWEEN CASE CROSS CUBE DESC DISTINCT ELSE END ESCAPE EXCEPT
    EXISTS FALSE FETCH FOR FROM FULL GROUP_BY GROUPING_SETS HAVING IN INNER INTERSECT IS JOIN
    LATERAL LEFT LIKE LIMIT NATURAL NOT NULL OFFSET ON OR ORDER_BY OUTER OVER PARTITION_BY QUALIFY
    RIGHT ROLLUP ROW ROWS SELECT SIMILAR_TO TABLE THEN TRUE UNION USING VALUES WHEN WHERE WINDOW
    WITH
"""
_WITHOUT_BRACKETS = {
    *("CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP", "PI")
}
_WINDOW_PARAMETERS = {
    "TUMBLE": ("DATA", "TIMECOL", "SIZE", "OFFSET"),
    "HOP": ("DATA", "TIMECOL", "SLIDE", "SIZE", "OFFSET"),
    "CUMULATE": ("DATA", "TIMECOL", "STEP", "SIZE", "OFFSET"),
    "SESSION": ("DATA", "TIMECOL", "GAP"),
}
_QUERY_STARTS = "SELECT", "WITH", "VALUES"


class FlinkTokenizer(Tokenizer):
    IDENTIFIERS: ClassVar[Any] = ["`"]
    IDENTIFIER_ESCAPES: ClassVar[Any] = ["`"]
    HEX_STRINGS: ClassVar[Any] = [("x'", "'"), ("X'", "'")]
    COMMANDS: ClassVar[Any] = set()
    NESTED_COMMENTS = False
    KEYWORDS: ClassVar[Any] = {
        word: Tokenizer.KEYWORDS[word]
        for word in (each.replace("_", " ") for each in _KEYWORDS.split())
    }


class Flink(Dialect):
    Tokenizer = FlinkTokenizer
    NULL_ORDERING = "nulls_are_small"


class QueryParser(CallParser):
    def query(self) -> tree.Query:
        if self.peek("TABLE"):
            start = self._curr
            self.expect("TABLE")
            table = tree.TableName(self.path(), place=self.since(start))
            return tree.Select((tree.Item(tree.Star()),), table)
        start = self._curr
        parsed = self._parse_select(nested=self.peek("("), parse_subquery_alias=False)
        if parsed is None:
            self.fail("a query")
        parsed = self._parse_query_modifiers(self._parse_set_operations(parsed))
        with located(self.place_of(start)):
            return query_of(parsed)

    def starts_query(self) -> bool:
        """Whether a query follows, after any number of opening brackets."""
        index = self._index
        while index < len(self._tokens) - 1 and self.word_at(index) == "(":
            index += 1
        return self.word_at(index) in _QUERY_STARTS

    # Operands

    def _parse_type(self, *args: Any, **kwargs: Any) -> Any:
        start = self._curr
        with located(self.place_of(start)):
            node = self._operand()
        if node is None:
            return None
        node = replace(node, place=node.place or self.since(start))
        while self.peek("[") or self.peek("."):
            if self.accept("."):
                name = tree.Value(constant(self.name(is_qualified=True), STRING))
                node = tree.Apply("FIELD", (node, name), place=self.since(start))
            else:
                [key] = self.listed(self.value, "[]")
                node = tree.Apply("ITEM", (node, key), place=self.since(start))
        return Parsed.of(node)

    _parse_atom = _parse_column = _parse_type

    def _operand(self) -> tree.Expression | None:
        token, word = self._curr, self.word_at(self._index)
        if token.token_type in literals.LITERAL_TOKENS or word in (
            "TRUE",
            "FALSE",
            "NULL",
            "UNKNOWN",
        ):
            self._advance()
            return tree.Value(literals.literal(token))
        if word == "." and self._next.token_type == TokenType.NUMBER:
            self._advance(2)
            return tree.Value(literals.number("." + self._prev.text))
        if word in ("DATE", "TIME", "TIMESTAMP") and self._next.token_type == TokenType.STRING:
            self._advance()
            return tree.Value(literals.time_literal(word, self.string()))
        if word == "U" and self.sql[token.start + 1 : token.start + 3] == "&'":
            self._advance(2)
            return tree.Value(literals.unicode_string(self.string()))
        is_before_query = self.word_at(self._index + 2) in _QUERY_STARTS
        if is_before_query and (quantifier := self.optional("ANY (", "SOME (", "ALL (")):
            rows = tree.Subquery("VALUE", self.query(), place=self.place_of(token))
            self.expect(")")
            return tree.Apply("ALL" if "ALL" in quantifier else "ANY", (rows,))
        if self.accept("INTERVAL"):
            return self._interval()
        if self.accept("CASE"):
            return self._case()
        if self.accept("EXISTS"):
            return tree.Subquery("EXISTS", self.bracketed(self.query))
        if word == "(":
            return self._in_brackets()
        if self.accept("*"):
            return tree.Star()
        if word in ("ARRAY", "MAP") and self.word_at(self._index + 1) == "[":
            self._advance()
            return tree.Apply(word, self.listed(self.value, "[]"))
        return self._name_or_call()

    def _in_brackets(self) -> tree.Expression:
        if self.word_at(self._index + 1) in _QUERY_STARTS:
            return tree.Subquery("VALUE", self.bracketed(self.query))
        values = self.listed(self.value)
        if len(values) == 2 and self.accept("OVERLAPS"):
            return tree.Apply("TEMPORAL_OVERLAPS", (*values, *self.listed(self.value)))
        return values[0] if len(values) == 1 else tree.Apply("ROW", values)

    def _name_or_call(self) -> tree.Expression | None:
        word, is_call = self.word_at(self._index), self.word_at(self._index + 1) == "("
        if word in _WITHOUT_BRACKETS and not is_call and (word != "PI" or self._curr.text == word):
            self._advance()
            return tree.Apply(word)
        if is_call and (self.is_name() or word in ("LEFT", "RIGHT", "ROW")):
            self._advance()
            return self.call(word or self._prev.text)
        if not self.is_name():
            return None
        parts = [self.name()]
        while self.accept("."):
            if self.accept("*"):
                return tree.Star(tuple(parts))
            parts.append(self.name(is_qualified=True))
        return self.call(parts[-1]) if self.peek("(") else tree.Name(tuple(parts))

    def _interval(self) -> tree.Expression:
        sign = "-" if self.accept("-") else ""
        if self._curr.token_type == TokenType.NUMBER:
            self._advance()
            text = self._prev.text
        else:
            text = self.string()
        units = [self._interval_unit()]
        if self.accept("TO"):
            units.append(self._interval_unit())
        return tree.Value(literals.interval(sign + text, units))

    def _interval_unit(self) -> str:
        unit = self.any_word("a unit such as SECOND")
        if self.peek("("):
            self.listed(self.integer)
        return unit

    def _case(self) -> tree.Expression:
        subject = None if self.peek("WHEN") else self.value()
        parts: list[tree.Expression] = []
        while self.accept("WHEN") or (not parts and self.expect("WHEN")):
            start, tests = self._curr, self.commas(self.value)
            if subject is not None:
                tests = (tree.Apply("IN", (subject, *tests), place=self.since(start)),)
            self.expect("THEN")
            parts += tests[0], self.value()
        parts.append(self.value() if self.accept("ELSE") else tree.Value(Literal(None, NULL)))
        self.expect("END")
        return tree.Apply("CASE", tuple(parts))

    def _parse_in(self, this: Any, alias: bool = False) -> Any:
        start, left = self._prev, self.translated(this)
        if self.peek("(") and self.word_at(self._index + 1) in _QUERY_STARTS:
            is_row = isinstance(left, tree.Apply) and left.name == "ROW"
            operands = left.args if is_row and isinstance(left, tree.Apply) else (left,)
            query = self.bracketed(self.query)
            return Parsed.of(tree.Subquery("IN", query, operands, place=self.place_of(start)))
        choices = self.listed(self.value)
        return Parsed.of(tree.Apply("IN", (left, *choices), place=self.place_of(start)))

    def _parse_is(self, this: Any) -> Any:
        start, args = self._prev, [self.translated(this)]
        is_negated = self.accept("NOT")
        name = self.one_of("NULL", "TRUE", "FALSE", "UNKNOWN", "JSON", "DISTINCT FROM")
        if name == "DISTINCT FROM":
            name, is_negated = "NOT_DISTINCT_FROM", not is_negated
            args.append(self.operand())
        elif name == "JSON":
            args.append(
                self.keyword(self.optional("VALUE", "SCALAR", "ARRAY", "OBJECT") or "VALUE")
            )
        place = self.since(start)
        test = tree.Apply(f"IS_{name.replace('UNKNOWN', 'NULL')}", tuple(args), place=place)
        return Parsed.of(tree.Apply("NOT", (test,), place=place) if is_negated else test)

    # Clauses

    def _parse_expression(self) -> Any:
        """An item of a SELECT."""
        value = self.value()
        return Parsed.of(tree.Item(value, self.alias()))

    def _parse_group(self, skip_group_by_token: bool = False) -> Any:
        if not self.accept("GROUP BY"):
            return None
        sets: list[tuple[tree.Expression, ...]] = [()]
        for choices in self.commas(self._grouping_element):
            sets = [(*earlier, *each) for earlier in sets for each in choices]
            self.limit_count(len(sets), "grouping sets")
        return Parsed.of(tuple(sets))

    def _grouping_element(self) -> list[tuple[tree.Expression, ...]]:
        if self.accept("GROUPING SETS"):
            return [each for sets in self.listed(self._grouping_element) for each in sets]
        if kind := self.optional("ROLLUP", "CUBE"):
            parts = [each[0] for each in self.listed(self._grouping_element)]
            masks = [2**size - 1 for size in range(len(parts) + 1)]
            if kind == "CUBE":
                self.limit_count(2 ** len(parts), "grouping sets")
                masks = list(range(2 ** len(parts)))
            chosen = ([p for i, p in enumerate(parts) if mask >> i & 1] for mask in reversed(masks))
            return [tuple(value for part in each for value in part) for each in chosen]
        if self.accept("(", ")"):
            return [()]
        is_listed, value = self.peek("("), self.value()
        is_row = is_listed and isinstance(value, tree.Apply) and value.name == "ROW"
        return [value.args if is_row and isinstance(value, tree.Apply) else (value,)]

    def _parse_window_clause(self) -> Any:
        def named() -> tuple[str, tree.Window]:
            name = self.name()
            self.expect("AS")
            return name, self.bracketed(self.window)

        return [Parsed.of(each) for each in self.commas(named)] if self.accept("WINDOW") else None

    def _parse_derived_table_values(self, *args: Any, **kwargs: Any) -> Any:
        def row() -> tuple[tree.Expression, ...]:
            value = self.value()
            return value.args if isinstance(value, tree.Apply) and value.name == "ROW" else (value,)

        start = self._curr
        if not self.accept("VALUES"):
            return None
        values = tree.Values(self.commas(row), place=self.place_of(start))
        everything = Parsed.of(tree.Item(tree.Star()))
        return exp.Select(expressions=[everything], from_=exp.From(this=Parsed.of(values)))

    def _parse_limit(self, this: Any = None, top: bool = False, *args: Any, **kwargs: Any) -> Any:
        if top:
            return this
        if self.accept("FETCH"):
            self.one_of("FIRST", "NEXT")
            count = 1 if self.peek("ROW") else self.integer()
            self.one_of("ROWS ONLY", "ROW ONLY")
            return Parsed.of(count)
        return Parsed.of(self.integer()) if self.accept("LIMIT") else this

    def _parse_offset(self, this: Any = None) -> Any:
        if not self.accept("OFFSET"):
            return this
        count = self.integer()
        self.optional("ROWS", "ROW")
        return Parsed.of(count)

    def _parse_table_alias(self, *args: Any, **kwargs: Any) -> Any:
        return None  # `_aliased` reads it

    def _parse_statement(self) -> Any:
        """What follows a WITH."""
        return self._parse_set_operations(self._parse_select(nested=self.peek("(")))

    def _parse_cte(self) -> Any:
        place, name = self.place_of(self._curr), self.name()
        columns = self.listed(self.name) if self.peek("(") else ()
        self.expect("AS")
        return Parsed.of(tree.Aliased(self.bracketed(self.query), name, columns, place=place))

    # Tables

    def _parse_from(self, *args: Any, **kwargs: Any) -> Any:
        if not self.accept("FROM"):
            return None
        source = self._joined()
        while self.accept(","):
            source = self._joined(source)
        return exp.From(this=Parsed.of(source))

    def _joined(self, earlier: tree.Source | None = None) -> tree.Source:
        start, source = self._curr, self._table()
        if earlier is not None:
            source = tree.Join("INNER", earlier, source, place=self.place_of(start))
        while True:
            start, is_natural = self._curr, self.accept("NATURAL")
            kind = self.optional("INNER", "CROSS", "LEFT", "RIGHT", "FULL")
            if not (is_natural or kind or self.peek("JOIN")):
                return source
            self.accept("OUTER")
            self.expect("JOIN")
            place, right = self.since(start), self._table()
            condition, using = None, self.listed(self.name) if self.accept("USING") else ()
            if not (using or is_natural or kind == "CROSS"):
                self.expect("ON")
                condition = self.value()
            kind = "INNER" if kind in ("", "CROSS") else kind
            source = tree.Join(kind, source, right, condition, using, is_natural, place=place)

    def _table(self) -> tree.Source:
        start = self._curr
        with located(self.place_of(start)):
            source = self._aliased(self._plain_table())
            if self.accept("MATCH_RECOGNIZE"):
                place = self.place_of(self._prev)
                match = self.bracketed(lambda: self._match_recognize(source))
                source = self._aliased(replace(match, place=place))
        return source

    def _aliased(self, source: tree.Source) -> tree.Source:
        start = self._curr
        if self.peek("MATCH_RECOGNIZE") or (name := self.alias()) is None:
            return source
        columns = self.listed(self.name) if self.peek("(") else ()
        return tree.Aliased(source, name, columns, place=self.since(start))

    def _plain_table(self) -> tree.Source:
        is_lateral = self.accept("LATERAL")
        if self.accept("TABLE"):
            return self.bracketed(self._table_call)
        if self.peek("("):
            if is_lateral:
                place = self.place_of(self._prev)
                return tree.LateralQuery(self.bracketed(self.query), place=place)
            if self.word_at(self._index + 1) in _QUERY_STARTS:
                return self.bracketed(self.query)
            return self._bracketed_table()
        if self.word_at(self._index + 1) == "(":
            return self._table_call()
        table = self.table_name()
        if self.accept("FOR", "SYSTEM_TIME", "AS", "OF"):
            table = replace(table, as_of=self.operand())
        return table

    def _bracketed_table(self) -> tree.Source:
        """`((SELECT ...) UNION (SELECT ...))` and `((SELECT ...) a JOIN b ON ...)` start alike."""
        depth, index = 0, self._index + 1
        while self.starts_query() and index < len(self._tokens):
            depth += {"(": 1, ")": -1}.get(self.word_at(index), 0)
            index += 1
            if depth <= 0:
                if self.word_at(index) in (
                    "UNION",
                    "INTERSECT",
                    "EXCEPT",
                    "ORDER BY",
                    "LIMIT",
                    ")",
                ):
                    return self.bracketed(self.query)
                break
        return self.bracketed(self._joined)

    def table_name(self) -> tree.TableName:
        start, path = self._curr, self.path()
        return tree.TableName(path, self.hinted_options(), place=self.since(start))

    def _table_call(self) -> tree.Source:
        start = self._curr
        name = self.word_at(self._index) or self._curr.text
        self._advance()
        place = self.place_of(start)
        if name in _WINDOW_PARAMETERS:
            return replace(self.bracketed(lambda: self._window_table(name)), place=place)
        call = tree.Apply(name, self.arguments(), place=place)
        return tree.Lateral(call, self.accept("WITH", "ORDINALITY"), place=place)

    def _window_table(self, kind: str) -> tree.WindowTable:
        parameters = _WINDOW_PARAMETERS[kind]
        given: dict[str, Any] = {}
        readers: dict[str, Callable[[], Any]] = {
            "DATA": self._table_argument,
            "TIMECOL": self._time,
        }
        while not given or self.accept(","):
            name = parameters[min(len(given), len(parameters) - 1)]
            if self.word_at(self._index + 1) == "=>":
                name = self._curr.text.upper()
                self._advance(2)
            if name in given or name not in parameters:
                raise SqlError(f"{kind} takes the arguments {', '.join(parameters)}.")
            given[name] = readers.get(name, self.value)()
        if missing := [each for each in parameters if each not in {*given, "OFFSET"}]:
            raise SqlError(f"{kind} lacks its argument {missing[0]}.")
        intervals = tuple(given[each] for each in parameters[2:] if each in given)
        source, partition = given["DATA"]
        return tree.WindowTable(kind, source, partition, given["TIMECOL"], intervals)

    def _table_argument(self) -> tuple[tree.Source, tuple[tree.Expression, ...]]:
        source = self.bracketed(self.query) if self.peek("(") else None
        if source is None:
            self.expect("TABLE")
        table = source or self.table_name()
        if not self.accept("PARTITION BY"):
            return table, ()
        return table, self.listed(self.value) if self.peek("(") else (self.value(),)

    def _time(self) -> tree.Expression:
        self.expect("DESCRIPTOR")
        return self.bracketed(self.value)

    def _match_recognize(self, source: tree.Source) -> tree.Match:
        partition = self.commas(self.value) if self.accept("PARTITION BY") else ()
        self.expect("ORDER BY")
        order = self.commas(self.ordering)
        measures = self.commas(self._measure) if self.accept("MEASURES") else ()
        if self.peek("ALL"):
            raise unsupported("ALL ROWS PER MATCH", self.place_of(self._curr), "Nor does Flink.")
        self.accept("ONE", "ROW", "PER", "MATCH")
        skip = "NEXT ROW", ""
        if self.accept("AFTER", "MATCH", "SKIP"):
            if kind := self.optional("PAST LAST ROW", "TO NEXT ROW"):
                skip = kind.removeprefix("TO "), ""
            else:
                self.expect("TO")
                skip = self.optional("FIRST", "LAST") or "LAST", self.name()
        self.expect("PATTERN", "(")
        steps = [self._pattern_step()]
        while not self.accept(")"):
            steps.append(self._pattern_step())
        within = self.operand() if self.accept("WITHIN") else None
        self.expect("DEFINE")
        conditions = self.commas(self._definition)
        return tree.Match(source, partition, order, measures, skip, (*steps,), within, conditions)

    def _measure(self) -> tree.Item:
        self.optional("FINAL", "RUNNING")
        return tree.Item(self.value(), self.expect("AS") and self.name())

    def _definition(self) -> tree.Item:
        name = self.name()
        self.expect("AS")
        return tree.Item(self.value(), name)

    def _pattern_step(self) -> tree.PatternStep:
        if self.peek("(") or self.peek("|"):
            raise unsupported("groups and alternatives in a PATTERN", self.place_of(self._curr))
        name = self.name()
        least: int
        most: int | None
        if self.accept("{"):
            least = most = 0 if self.peek(",") else self.integer()
            if self.accept(","):
                most = None if self.peek("}") else self.integer()
            self.expect("}")
        else:
            counts = {"*": (0, None), "+": (1, None), "?": (0, 1), "": (1, 1)}
            least, most = counts[self.optional("*", "+", "?")]
        return tree.PatternStep(name, least, most, not self.accept("?"))

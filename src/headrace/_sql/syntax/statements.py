"""Parses whole statements. Those that are not queries are Flink's own, and sqlglot lacks them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from headrace._sql.errors import Place, SqlError, suggestion, unsupported
from headrace._sql.limits import MAX_BRACKETS, MAX_CHARACTERS, deep_stack
from headrace._sql.syntax import tree
from headrace._sql.syntax.dialect import Flink, QueryParser
from headrace._sql.types import SqlType, quoted

T = TypeVar("T")

_NOT_OFFERED = "UPDATE DELETE MERGE TRUNCATE ANALYZE CALL LOAD UNLOAD COMPILE STOP REMOVE"
_LIKE_PARTS = "ALL CONSTRAINTS DISTRIBUTION PARTITIONS GENERATED METADATA OPTIONS WATERMARKS"
_SUBJECTS = (
    *("CATALOGS", "DATABASES", "TABLES", "VIEWS", "FUNCTIONS", "USER FUNCTIONS", "COLUMNS"),
    *("CURRENT CATALOG", "CURRENT DATABASE", "JARS", "MODULES"),
)


def parse_statement(text: str) -> tree.Statement:
    def one(parser: StatementParser) -> tree.Statement:
        statement = parser.statement()
        if parser.accept(";") and not parser.is_at_end():
            parser.fail("the end", " Give one statement at a time.")
        return statement

    return _parse(text, one)


def parse_script(text: str) -> list[tree.Statement]:
    return _parse(text, lambda parser: list(parser.script()))


def parse_expression(text: str) -> tuple[tree.Expression, str]:
    """The expression, and its text as `DESCRIBE` shows it."""
    return _parse(text, StatementParser.shown_value)


def parse_type(text: str) -> SqlType:
    return _parse(text, StatementParser.sql_type)


def parse_path(text: str) -> tree.Path:
    def path(parser: StatementParser) -> tree.Path:
        parts = [parser.name(is_qualified=True)]
        while parser.accept("."):
            parts.append(parser.name(is_qualified=True))
        return tuple(parts)

    return _parse(text, path)


def is_complete(text: str) -> bool:
    """Whether the text ends with the semicolon that ends a statement."""
    try:
        words = [each.text.upper() for each in _tokens(text) if each.token_type != TokenType.STRING]
    except SqlError:
        return False
    opens_set = ("STATEMENT", "SET") in pairwise(words)
    return words[-2:] == ["END", ";"] if opens_set else words[-1:] == [";"]


def _parse(text: str, read: Callable[["StatementParser"], T]) -> T:
    parser = StatementParser(dialect=Flink)
    parser.start(text, _tokens(text))
    with deep_stack():
        result = read(parser)
    if not parser.is_at_end():
        parser.fail()
    return result


def _tokens(text: str) -> list[Token]:
    if len(text) > MAX_CHARACTERS:
        raise SqlError(f"SQL may have at most {MAX_CHARACTERS:,} characters, not {len(text):,}.")
    tokenizer = Flink().tokenizer()
    try:
        tokens = tokenizer.tokenize(text)
    except TokenError:
        done = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        start = len(text) - len(text[done:].lstrip())
        message = "A quote or a comment starts here and is not closed, or a literal is not valid."
        raise SqlError(message, Place(text, start, start + 1)) from None
    depth = 0
    for token in tokens:
        token.comments = []
        depth += token.token_type in (TokenType.L_PAREN, TokenType.L_BRACKET)
        depth -= token.token_type in (TokenType.R_PAREN, TokenType.R_BRACKET)
        if depth > MAX_BRACKETS:
            place = Place(text, token.start, token.end + 1)
            raise SqlError(f"Brackets may be nested at most {MAX_BRACKETS} deep.", place)
    return tokens


class StatementParser(QueryParser):
    def is_at_end(self) -> bool:
        return not self._curr

    def script(self) -> Iterator[tree.Statement]:
        while not self.is_at_end():
            if not self.accept(";"):
                yield self.statement()
                if not self.is_at_end():
                    self.expect(";")

    def statement(self) -> tree.Statement:
        start, word = self._curr, self.word_at(self._index)
        parsers: dict[str, Callable[[], Any]] = {
            "CREATE": self._create,
            "REPLACE": lambda: self._create(replaces=True),
            "DROP": self._drop,
            "ALTER": self._alter,
            "INSERT": self._insert,
            "EXECUTE": self.statement,
            "BEGIN": lambda: self._statement_set("STATEMENT", "SET", ";"),
            "STATEMENT": lambda: self._statement_set("SET", "BEGIN"),
            "EXPLAIN": self._explain,
            "SHOW": self._show,
            "DESCRIBE": self._describe,
            "DESC": self._describe,
            "USE": lambda: tree.Use(self.accept("CATALOG"), self.path()),
            "SET": self._set,
            "RESET": lambda: tree.Setting(self._setting_text("") or None, None, is_reset=True),
            "ADD": lambda: self.expect("JAR") and self.string() and tree.AddJar(),
        }
        if word in _NOT_OFFERED.split():
            raise unsupported(f"{word} statements", self.place_of(start))
        if self.starts_query() or word == "TABLE":
            statement = self.query()
        elif word in parsers:
            self._advance()
            statement = parsers[word]()
        else:
            self.fail("a statement", suggestion(word, [*parsers, "SELECT"]))
        return replace(statement, place=statement.place or self.place_of(start))

    def _create(self, replaces: bool = False) -> tree.Create:
        replaces, is_temporary = replaces or self.accept("OR", "REPLACE"), self.accept("TEMPORARY")
        self.accept("SYSTEM")
        if self.peek("MATERIALIZED") or self.peek("MODEL"):
            raise unsupported("materialized tables and models", self.place_of(self._curr))
        kind = self.one_of("TABLE", "VIEW", "FUNCTION", "DATABASE", "CATALOG")
        if_absent = self.accept("IF", "NOT", "EXISTS")
        start, path = self._curr, self.path()
        create = tree.Create(kind, path, is_temporary, if_absent, replaces, place=self.since(start))
        if kind == "TABLE":
            return self._create_table(create)
        if kind == "FUNCTION":
            name = self.expect("AS") and self.string()
            if not self.accept("LANGUAGE", "PYTHON"):
                advice = "Write it in Python, and add LANGUAGE PYTHON."
                raise unsupported("functions in Java or Scala", create.place, advice)
            return replace(create, python_name=name)
        columns = self.listed(self.name) if kind == "VIEW" and self.peek("(") else ()
        self._comment()
        if kind == "VIEW":
            query = self.expect("AS") and self.query()
            return replace(create, query=tree.Aliased(query, path[-1], columns, place=create.place))
        return replace(create, definition=self._with_options(create.definition))

    def _comment(self) -> str | None:
        return self.string() if self.accept("COMMENT") else None

    def _create_table(self, create: tree.Create) -> tree.Create:
        table = tree.TableDefinition(place=create.place)
        if self.accept("("):
            table = self._table_element(table)
            while self.one_of(",", ")") == ",":
                table = self._table_element(table)
        self._comment()
        if self.peek("DISTRIBUTED"):
            raise unsupported("DISTRIBUTED BY", self.place_of(self._curr))
        if self.accept("PARTITIONED", "BY"):
            table = replace(table, partition_keys=self.listed(self.name))
        create = replace(create, definition=self._with_options(table))
        if self.accept("LIKE"):
            like, options = self.path(), []
            if self.accept("("):
                while not self.accept(")"):
                    strategy = self.one_of("INCLUDING", "EXCLUDING", "OVERWRITING")
                    options.append((strategy, self.one_of(*_LIKE_PARTS.split())))
            return replace(create, like=like, like_options=tuple(options))
        return replace(create, query=self.query()) if self.accept("AS") else create

    def _table_element(self, table: tree.TableDefinition) -> tree.TableDefinition:
        start = self._curr
        if self.accept("WATERMARK", "FOR"):
            if table.watermark:
                raise SqlError("A table has at most one WATERMARK.", self.since(start))
            place, name = self.place_of(self._curr), self.name()
            self.expect("AS")
            watermark = tree.WatermarkDefinition(name, *self.shown_value(), place=place)
            return replace(table, watermark=watermark)
        if self._starts_key():
            return self._with_key(table, self.listed(self.name))
        column = tree.ColumnDefinition(self.name(), place=self.place_of(start))
        if self.accept("AS"):
            value, text = self.shown_value()
            column = replace(column, computed=value, text=text)
        else:
            column = replace(column, type=self.sql_type())
        if self.accept("METADATA"):
            key = self.string() if self.accept("FROM") else column.name
            column = replace(column, metadata_key=key, is_virtual=self.accept("VIRTUAL"))
        if self._starts_key():
            table = self._with_key(table, (column.name,))
        return replace(table, columns=(*table.columns, replace(column, comment=self._comment())))

    def _starts_key(self) -> bool:
        if self.accept("CONSTRAINT"):
            self.name()
            return self.expect("PRIMARY", "KEY")
        return self.accept("PRIMARY", "KEY")

    def _with_key(self, table: tree.TableDefinition, names: tree.Path) -> tree.TableDefinition:
        if table.primary_key:
            raise SqlError("A table has at most one PRIMARY KEY.", self.place_of(self._prev))
        if not self.accept("NOT", "ENFORCED"):
            self.fail("NOT ENFORCED", " Nothing checks that the keys in a table are unique.")
        return replace(table, primary_key=names)

    def shown_value(self) -> tuple[tree.Expression, str]:
        start, value = self._curr, self.value()
        text, offset = self.sql[start.start : self._prev.end + 1], start.start
        nodes = tree.descendants(value)
        names = {
            each.place: each.parts for each in nodes if isinstance(each, tree.Name) and each.place
        }
        for place in sorted(names, reverse=True):
            spelled = ".".join(map(quoted, names[place]))
            text = text[: place.start - offset] + spelled + text[place.end - offset :]
        return value, " ".join(text.split())

    def _with_options(self, table: tree.TableDefinition) -> tree.TableDefinition:
        if not self.accept("WITH") or self.accept("(", ")"):
            return table
        options = self.listed(self._option)
        return replace(
            table,
            options=tuple((key, value) for key, value, _ in options),
            option_places=tuple((key, place) for key, _, place in options),
        )

    def _option(self) -> tuple[str, str, Place]:
        place, key = self.place_of(self._curr), self.string()
        return key, self.expect("=") and self.string(), place

    def _drop(self) -> tree.Drop:
        is_temporary = self.accept("TEMPORARY")
        self.accept("SYSTEM")
        kind = self.one_of("TABLE", "VIEW", "FUNCTION", "DATABASE", "CATALOG")
        if_present = self.accept("IF", "EXISTS")
        start, path = self._curr, self.path()
        place, cascades = self.since(start), self.optional("CASCADE", "RESTRICT") == "CASCADE"
        return tree.Drop(kind, path, is_temporary, if_present, cascades, place=place)

    def _alter(self) -> tree.Alter:
        kind, if_present = self.one_of("TABLE", "VIEW", "DATABASE"), self.accept("IF", "EXISTS")
        start, path = self._curr, self.path()
        alter = tree.Alter(kind, path, if_present, place=self.since(start))
        if kind != "DATABASE" and self.accept("RENAME", "TO"):
            return replace(alter, new_path=self.path())
        actions = (
            ["SET"]
            if kind == "DATABASE"
            else ["SET", "RESET", "AS", "ADD", "MODIFY", "DROP", "RENAME"]
        )
        action = self.one_of(*actions)
        if action == "SET":
            return replace(alter, options=tuple(each[:2] for each in self.listed(self._option)))
        if action == "RESET":
            return replace(alter, reset=self.listed(self.string))
        if action == "AS":
            return replace(alter, query=tree.Aliased(self.query(), path[-1], place=alter.place))
        change = partial(self._schema_change, action)
        return replace(alter, changes=self.listed(change) if self.peek("(") else (change(),))

    def _schema_change(self, action: str) -> tree.SchemaChange:
        if action == "RENAME":
            return tree.SchemaChange(
                action, name=self.name(), new_name=self.expect("TO") and self.name()
            )
        if action == "DROP":
            if part := self.optional("WATERMARK", "PRIMARY KEY"):
                return tree.SchemaChange(f"DROP {part}")
            return tree.SchemaChange(action, name=self.name())
        element = self._table_element(tree.TableDefinition())
        after = "" if self.accept("FIRST") else self.name() if self.accept("AFTER") else None
        return tree.SchemaChange(action, element, after)

    def _insert(self) -> tree.Insert:
        if self.one_of("INTO", "OVERWRITE") == "OVERWRITE":
            advice = "Published files are never removed. Write to a new folder."
            raise unsupported("INSERT OVERWRITE", self.place_of(self._prev), advice)
        target = self.table_name()
        partition = self.listed(self._partition_value) if self.accept("PARTITION") else ()
        columns = self.listed(self.name) if self.peek("(") and not self.starts_query() else ()
        return tree.Insert(target, self.query(), columns, partition, place=target.place)

    def _partition_value(self) -> tree.Item:
        name = self.name()
        return tree.Item(self.expect("=") and self.operand(), name)

    def _statement_set(self, *opening: str) -> tree.StatementSet:
        self.expect(*opening)
        inserts: list[tree.Insert] = []
        while not (inserts and self.accept("END")):
            inserts.append(self.expect("INSERT") and self._insert())
            self.expect(";")
        return tree.StatementSet(tuple(inserts))

    def _explain(self) -> tree.Explain:
        details = (
            "PLAN FOR",
            "ESTIMATED_COST",
            "CHANGELOG_MODE",
            "JSON_EXECUTION_PLAN",
            "PLAN_ADVICE",
        )
        while self.optional(",", *details):
            pass
        statement = self.statement()
        if not isinstance(statement, tree.Query | tree.Insert | tree.StatementSet):
            raise SqlError("EXPLAIN takes a query, an INSERT or a statement set.", statement.place)
        return tree.Explain(statement)

    def _show(self) -> tree.Show:
        if self.accept("CREATE", "TABLE"):
            return tree.Show("CREATE TABLE", self.path())
        subject = self.one_of(*_SUBJECTS)
        path = self.path() if self.optional("FROM", "IN") else ()
        like = self.optional("LIKE", "NOT LIKE")
        return tree.Show(subject, path, self.string() if like else None, like == "NOT LIKE")

    def _describe(self) -> tree.Show:
        self.accept("EXTENDED")
        start, path = self._curr, self.path()
        return tree.Show("COLUMNS", path, place=self.since(start))

    def _set(self) -> tree.Setting:
        key = self._setting_text("=")
        if not key:
            return tree.Setting(None, None)
        return tree.Setting(key, self.expect("=") and self._setting_text(""))

    def _setting_text(self, until: str) -> str:
        """A key or a value, with or without quotes."""
        if self._curr.token_type == TokenType.STRING:
            return self.string()
        start, index = self._curr, self._index
        while not (self.is_at_end() or self.peek(";") or (until and self.peek(until))):
            self._advance()
        return self.sql[start.start : self._prev.end + 1] if self._index > index else ""

"""Small steps over sqlglot's tokens, from which Flink's own forms are parsed."""

import re
from collections.abc import Callable
from typing import Any, Literal, NoReturn, TypeVar

from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType

from headrace._sql import types
from headrace._sql.errors import Place, SqlError, suggestion, unsupported
from headrace._sql.syntax import tree
from headrace._sql.syntax.reserved import RESERVED
from headrace._sql.types import MAX_DIGITS, MAX_LENGTH, SqlType

T = TypeVar("T")

_QUOTED = TokenType.IDENTIFIER, TokenType.STRING, TokenType.HEX_STRING
_MOST_ALTERNATIVES = 4096
_STRING = r"'((?:[^']|'')*)'"
_PLAIN_TYPES = {
    "BOOLEAN": types.BOOLEAN,
    "TINYINT": types.TINYINT,
    "SMALLINT": types.SMALLINT,
    "INT": types.INT,
    "INTEGER": types.INT,
    "BIGINT": types.BIGINT,
    "FLOAT": types.FLOAT,
    "REAL": types.FLOAT,
    "DOUBLE": types.DOUBLE,
    "STRING": types.STRING,
    "BYTES": types.BYTES,
    "DATE": types.DATE,
}
# The usual size, and the smallest and the largest that may be given.
_SIZED_TYPES = {
    "CHAR": (1, 1, MAX_LENGTH),
    "VARCHAR": (MAX_LENGTH, 1, MAX_LENGTH),
    "BINARY": (1, 1, MAX_LENGTH),
    "VARBINARY": (MAX_LENGTH, 1, MAX_LENGTH),
    "TIME": (0, 0, 9),
    "TIMESTAMP": (6, 0, 9),
    "TIMESTAMP_LTZ": (6, 0, 9),
    "DECIMAL": (10, 1, MAX_DIGITS),
}
_SYNONYMS = {"CHARACTER": "CHAR", "DEC": "DECIMAL", "NUMERIC": "DECIMAL"}


class TokenParser(Parser):
    def start(self, text: str, tokens: list[Token]) -> None:
        self.sql, self._tokens, self._tokens_size, self._index = text, tokens, len(tokens), -1
        self._advance()

    # Places and errors

    def place_of(self, token: Token) -> Place:
        if not token:
            end = len(self.sql.rstrip())
            return Place(self.sql, end, end + 1)
        return Place(self.sql, token.start, token.end + 1)

    def since(self, start: Token) -> Place:
        return Place(self.sql, start.start, self._prev.end + 1)

    def raise_error(self, message: str, token: Any = None) -> NoReturn:
        """sqlglot's messages name its own classes."""
        self.fail("an expression" if "Required keyword" in message else "")

    def fail(self, expected: str = "", hint: str = "") -> NoReturn:
        token = self._curr
        found = "the end of the statement"
        if token:
            found = "a string" if token.token_type == TokenType.STRING else f"'{token.text}'"
            if token.text == '"':
                hint = " Put a string in single quotes, and a name in backticks."
        message = f"Expected {expected}, but found {found}." if expected else f"Unexpected {found}."
        raise SqlError(message.replace("Unexpected the", "Unexpected") + hint, self.place_of(token))

    def limit_count(self, count: int, what: str) -> None:
        if count > _MOST_ALTERNATIVES:
            place = self.place_of(self._prev)
            raise SqlError(f"A query may have at most {_MOST_ALTERNATIVES} {what}.", place)

    # Words

    def word_at(self, index: int) -> str:
        """A word or a sign in capitals, or nothing for what is in quotes."""
        if index >= len(self._tokens) or self._tokens[index].token_type in _QUOTED:
            return ""
        return str(self._tokens[index].text.upper())

    def peek(self, word: str) -> bool:
        return self.word_at(self._index) == word

    def accept(self, *words: str) -> bool:
        if any(self.word_at(self._index + i) != word for i, word in enumerate(words)):
            return False
        self._advance(len(words))
        return True

    def expect(self, *words: str) -> Literal[True]:
        for word in words:
            self.one_of(word)
        return True

    def optional(self, *phrases: str) -> str:
        """The first of these that comes next, or nothing."""
        return next((p for p in phrases if self.accept(p) or self.accept(*p.split())), "")

    def one_of(self, *phrases: str) -> str:
        if found := self.optional(*phrases):
            return found
        shown = [each if each[0].isalpha() else f"'{each}'" for each in phrases]
        hint = suggestion(self._curr.text.upper(), phrases) if self.is_name() else ""
        self.fail(" or ".join(filter(None, [", ".join(shown[:-1]), shown[-1]])), hint)

    def any_word(self, expected: str) -> str:
        if not (word := self.word_at(self._index))[:1].isalpha():
            self.fail(expected)
        self._advance()
        return word

    def is_name(self) -> bool:
        return self._curr.token_type in (TokenType.VAR, TokenType.IDENTIFIER)

    def name(self, is_qualified: bool = False) -> str:
        word = self.word_at(self._index)
        if word[:1].isalpha() and not is_qualified and (word in RESERVED or not self.is_name()):
            self.fail("a name", f" It is a reserved word: as a name, write `{self._curr.text}`.")
        if not (self.is_name() or word.isalpha()):
            self.fail("a name")
        self._advance()
        return str(self._prev.text)

    def alias(self) -> str | None:
        return self.name() if self.accept("AS") or self.is_name() else None

    def path(self) -> tree.Path:
        parts = [self.name()]
        while self.accept("."):
            parts.append(self.name(is_qualified=True))
        return tuple(parts)

    def string(self) -> str:
        if self._curr.token_type != TokenType.STRING:
            self.fail("a string in single quotes")
        self._advance()
        return str(self._prev.text)

    def integer(self) -> int:
        if not re.fullmatch("[0-9]{1,18}", self.word_at(self._index)):
            self.fail("a whole number")
        self._advance()
        return int(self._prev.text)

    def commas(self, parse: Callable[[], T]) -> tuple[T, ...]:
        items = [parse()]
        while self.accept(","):
            items.append(parse())
        return tuple(items)

    def bracketed(self, parse: Callable[[], T], brackets: str = "()") -> T:
        self.expect(brackets[0])
        result = parse()
        self.expect(brackets[1])
        return result

    def listed(self, parse: Callable[[], T], brackets: str = "()") -> tuple[T, ...]:
        return self.bracketed(lambda: self.commas(parse), brackets)

    def hinted_options(self) -> tuple[tuple[str, str], ...]:
        """The options in a comment such as `/*+ OPTIONS('a' = 'b') */` after the last token."""
        gap = self.sql[self._prev.end + 1 : self._curr.start if self._curr else None]
        hint = re.search(rf"(?i)/\*\+.*?OPTIONS\s*\(((?:{_STRING}|[\s=,])*)\)", gap, re.DOTALL)
        pairs = re.findall(rf"{_STRING}\s*=\s*{_STRING}", hint[1]) if hint else []
        return tuple((key, value.replace("''", "'")) for key, value in pairs)

    # Types

    def sql_type(self) -> SqlType:
        type_ = self._nullability(self._bare_type())
        while kind := self.optional("ARRAY", "MULTISET"):
            type_ = self._nullability(SqlType(kind, parts=(type_,)))
        return type_

    def _nullability(self, type_: SqlType) -> SqlType:
        return type_.not_null if self.optional("NOT NULL", "NULL") == "NOT NULL" else type_

    def _bare_type(self) -> SqlType:
        place, name = self.place_of(self._curr), self.any_word("a type")
        name = _SYNONYMS.get(name, name)
        if name in _PLAIN_TYPES:
            self.accept("PRECISION")
            return _PLAIN_TYPES[name]
        if name in _SIZED_TYPES:
            return self._sized_type("VARCHAR" if self.accept("VARYING") else name, place)
        if name == "ROW":
            fields = self.listed(self._row_field, "()" if self.peek("(") else "<>")
            return types.row_of(*zip(*fields, strict=True))
        if name in ("ARRAY", "MULTISET", "MAP"):
            parts = self.listed(self.sql_type, "<>")
            if len(parts) != 1 + (name == "MAP"):
                raise SqlError(
                    f"{name} takes {'two types' if name == 'MAP' else 'one type'}.", place
                )
            return SqlType(name, parts=parts)
        if name in ("INTERVAL", "RAW", "VARIANT", "STRUCTURED", "BITMAP"):
            raise unsupported(f"{name} as a declared type", place)
        known = [*_PLAIN_TYPES, *_SIZED_TYPES, "ARRAY", "MAP", "ROW"]
        hint = " Use STRING." if name == "TEXT" else suggestion(name, known)
        raise SqlError(f"There is no type {name}.{hint}", place)

    def _sized_type(self, name: str, place: Place) -> SqlType:
        usual, least, most = _SIZED_TYPES[name]
        precision, *scale = self.listed(self.integer) if self.peek("(") else (usual,)
        if not least <= precision <= most or len(scale) > (name == "DECIMAL"):
            raise SqlError(f"{name} takes a size from {least} to {most}.", place)
        if scale and scale[0] > precision:
            raise SqlError("The scale of a DECIMAL must not exceed its precision.", place)
        if name == "TIMESTAMP" and self.accept("WITH", "LOCAL", "TIME", "ZONE"):
            name = "TIMESTAMP_LTZ"
        self.accept("WITHOUT", "TIME", "ZONE")
        return SqlType(name, True, precision, sum(scale))

    def _row_field(self) -> tuple[str, SqlType]:
        field = self.name(), self.sql_type()
        if self._curr.token_type == TokenType.STRING:
            self.string()  # a description
        return field

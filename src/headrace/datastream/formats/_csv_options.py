"""What a CSV schema holds."""

from dataclasses import dataclass

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.formats import MAX_RECORD_SIZE
from headrace.table.types import DataType


class AmbiguousError(ValueError):
    """A cell has two readings. The cure is a setting, so it is never skipped as a bad record."""


def element_type(data_type: DataType) -> DataType:
    """The type of an array's elements. Any other type stands for itself."""
    part = data_type._parts[0] if data_type._name == "ARRAY" else None
    return part if isinstance(part, DataType) else data_type


def require_character(call: str, char: str) -> str:
    if len(require_instance(call, char, str)) != 1 or char in "\r\n":
        raise ValueError(f"{call}() needs one character other than a line break, not {char!r}")
    return char


@dataclass(frozen=True)
class Column:
    name: str
    data_type: DataType
    element_separator: str = ""
    """For an array. Empty means the schema's."""


@dataclass(frozen=True)
class Options:
    columns: tuple[Column, ...] = ()
    quote: str | None = '"'
    escape: str | None = None
    null_value: str | None = None
    element_separator: str = ";"
    allow_comments: bool = False
    use_header: bool = False
    strict_headers: bool = False
    skip_first_data_row: bool = False
    ignore_extra_cells: bool = False
    max_record_bytes: int = MAX_RECORD_SIZE
    charset: str = "utf-8"

    # For writing only.
    line_separator: str = "\n"
    escape_formulas: bool = False

    # While these are None, each file decides for itself.
    separator: str | None = None
    decimal_mark: str | None = None
    day_first: bool | None = None

    space_after_separator: bool = False
    """Never set by the user: a header shows it."""

    def has_escape_as_null(self) -> bool:
        """Whether None is an escaped N, as in the exports of MySQL and Postgres."""
        return self.null_value == f"{self.escape}N"

    def checked(self) -> "Options":
        if self.separator and self.separator in (self.quote, self.escape):
            raise ValueError(
                f"build() found {self.separator!r} as both the column separator and the quote "
                "or escape character"
            )
        return self

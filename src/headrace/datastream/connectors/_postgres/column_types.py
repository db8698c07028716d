"""The type of a column, as the server's catalog describes it, down to its scalars."""

from typing import NamedTuple

from headrace.datastream.connectors._postgres.session import Connection

_TYPE = """
    SELECT CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname::text ELSE '' END,
           format_type(oid, $2), typtype, typbasetype, typtypmod, typrelid, typdelim,
           CASE WHEN typinput = 'array_in'::regproc THEN typelem END
    FROM pg_type WHERE oid = $1
"""
_FIELDS = """
    SELECT attname, atttypid, atttypmod FROM pg_attribute
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_PART = {
    "r": ("range", "SELECT rngsubtype FROM pg_range WHERE rngtypid = $1"),
    "m": ("multirange", "SELECT rngtypid FROM pg_range WHERE rngmultitypid = $1"),
}


class ColumnType(NamedTuple):
    """A domain is described as its base type."""

    kind: str
    """The name of a built-in type, or `array`, `composite`, `range` or `multirange`, or empty."""
    sql: str
    modifier: int = -1
    """Postgres's own code for a length, a precision or a scale, or -1 for none."""
    parts: tuple[tuple[str, "ColumnType"], ...] = ()
    """A composite's fields by name, or the one type of the elements."""
    delimiter: str = ","


def column_type(connection: Connection, oid: int, modifier: int) -> ColumnType:
    [row] = connection.execute(_TYPE, [oid, modifier]).fetchall()
    name, sql, category, base, base_modifier, relation, delimiter, element = row
    if category == "d":
        return column_type(connection, base, base_modifier)
    if element:
        name, parts = "array", [("", element, modifier)]
    elif category == "c":
        name, parts = "composite", connection.execute(_FIELDS, [relation]).fetchall()
    elif category in _PART:
        name, query = _PART[category]
        parts = [("", part, -1) for (part,) in connection.execute(query, [oid]).fetchall()]
    else:
        parts = []
    if name == "money":  # its decimal places depend on the server's locale
        [(modifier,)] = connection.execute("SELECT scale(0::money::numeric)").fetchall()
    described = tuple((label, column_type(connection, *part)) for label, *part in parts)
    return ColumnType(name, sql, modifier, described, delimiter)

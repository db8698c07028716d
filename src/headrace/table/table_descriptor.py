"""Describes a table in Python, as CREATE TABLE does in SQL."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

from headrace._engine.core.arguments import require_instance
from headrace._sql.syntax import tree
from headrace.table.schema import Schema

__all__ = ["FormatDescriptor", "TableDescriptor"]


class FormatDescriptor:
    """Names a table's format and holds its options. Start with `for_format`."""

    def __init__(self, name: str, options: dict[str, str]) -> None:
        self._name, self._options = name, options

    @staticmethod
    def for_format(format: str) -> FormatDescriptor.Builder:
        """Return a builder for the format of this name, such as `"csv"` or `"json"`."""
        return FormatDescriptor.Builder(format)

    def get_format(self) -> str:
        """Return the name that was given to `for_format`."""
        return self._name

    def get_options(self) -> dict[str, str]:
        """Return a copy of the format's options, whose keys lack the format's name."""
        return dict(self._options)

    class Builder:
        """Collects the options of a format."""

        def __init__(self, name: str) -> None:
            self._name = name
            self._options: dict[str, str] = {}

        def option(self, key: str, value: object) -> Self:
            """Set an option. The key lacks the format's name, as in `ignore-parse-errors`."""
            self._options[require_instance("option", key, str)] = str(value)
            return self

        def build(self) -> FormatDescriptor:
            """Return a descriptor with the options that have been set so far."""
            return FormatDescriptor(self._name, dict(self._options))


class TableDescriptor:
    """Describes a table in Python, as CREATE TABLE does in SQL. Start with `for_connector`."""

    def __init__(self, definition: tree.TableDefinition) -> None:
        self._definition = definition

    @staticmethod
    def for_connector(connector: str) -> TableDescriptor.Builder:
        """Return a builder for a table of this connector, such as `"kafka"` or `"filesystem"`."""
        return TableDescriptor.Builder().option("connector", connector)

    def get_schema(self) -> Schema | None:
        """Return the table's schema, or None if it was given no columns."""
        return Schema(self._definition) if self._definition.columns else None

    def get_options(self) -> dict[str, str]:
        """Return a copy of the options, with those of the connector and the format among them."""
        return dict(self._definition.options)

    def get_partition_keys(self) -> list[str]:
        """Return the names of the columns by which the table is partitioned."""
        return list(self._definition.partition_keys)

    class Builder:
        """Collects the schema and the options of a table."""

        def __init__(self) -> None:
            self._schema = tree.TableDefinition()
            self._options: dict[str, str] = {}
            self._partition_keys: tuple[str, ...] = ()

        def schema(self, schema: Schema) -> Self:
            """Set the table's columns, watermark and primary key."""
            self._schema = require_instance("schema", schema, Schema)._definition
            return self

        def option(self, key: str, value: object) -> Self:
            """Set an option of the connector, as the WITH clause of CREATE TABLE does."""
            self._options[require_instance("option", key, str)] = str(value)
            return self

        def format(self, format: str | FormatDescriptor, format_option: str | None = None) -> Self:
            """Set the format, by its name or with its options.

            `format_option` is the key that names the format, such as `value.format`. It is `format`
            by default.
            """
            described = FormatDescriptor(format, {}) if isinstance(format, str) else format
            key, name = format_option or "format", described.get_format()
            for option, value in described.get_options().items():
                self.option(f"{key.removesuffix('format')}{name}.{option}", value)
            return self.option(key, name)

        def partitioned_by(self, *partition_keys: str) -> Self:
            """Add columns by which the table is partitioned."""
            self._partition_keys += partition_keys
            return self

        def comment(self, comment: str) -> Self:
            """Accept a comment on the table. It is not kept."""
            return self

        def build(self) -> TableDescriptor:
            """Return a descriptor with the schema and the options that have been set so far."""
            options = tuple(self._options.items())
            return TableDescriptor(
                replace(self._schema, options=options, partition_keys=self._partition_keys)
            )

"""Describes a table in Python, as CREATE TABLE does in SQL."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

from headrace._engine.core.arguments import require_instance
from headrace._sql.syntax import tree
from headrace.table.schema import Schema

__all__ = ["FormatDescriptor", "TableDescriptor"]


class FormatDescriptor:
    """Start with `FormatDescriptor.for_format(name)`."""

    def __init__(self, name: str, options: dict[str, str]) -> None:
        self._name, self._options = name, options

    @staticmethod
    def for_format(format: str) -> FormatDescriptor.Builder:
        return FormatDescriptor.Builder(format)

    def get_format(self) -> str:
        return self._name

    def get_options(self) -> dict[str, str]:
        return dict(self._options)

    class Builder:
        def __init__(self, name: str) -> None:
            self._name = name
            self._options: dict[str, str] = {}

        def option(self, key: str, value: object) -> Self:
            """The key is without the format's name, as in `ignore-parse-errors`."""
            self._options[require_instance("option", key, str)] = str(value)
            return self

        def build(self) -> FormatDescriptor:
            return FormatDescriptor(self._name, dict(self._options))


class TableDescriptor:
    """Start with `TableDescriptor.for_connector(name)`."""

    def __init__(self, definition: tree.TableDefinition) -> None:
        self._definition = definition

    @staticmethod
    def for_connector(connector: str) -> TableDescriptor.Builder:
        return TableDescriptor.Builder().option("connector", connector)

    def get_schema(self) -> Schema | None:
        return Schema(self._definition) if self._definition.columns else None

    def get_options(self) -> dict[str, str]:
        return dict(self._definition.options)

    def get_partition_keys(self) -> list[str]:
        return list(self._definition.partition_keys)

    class Builder:
        def __init__(self) -> None:
            self._schema = tree.TableDefinition()
            self._options: dict[str, str] = {}
            self._partition_keys: tuple[str, ...] = ()

        def schema(self, schema: Schema) -> Self:
            self._schema = require_instance("schema", schema, Schema)._definition
            return self

        def option(self, key: str, value: object) -> Self:
            self._options[require_instance("option", key, str)] = str(value)
            return self

        def format(self, format: str | FormatDescriptor, format_option: str | None = None) -> Self:
            """`format_option` is the key that names the format, such as `value.format`."""
            described = FormatDescriptor(format, {}) if isinstance(format, str) else format
            key, name = format_option or "format", described.get_format()
            for option, value in described.get_options().items():
                self.option(f"{key.removesuffix('format')}{name}.{option}", value)
            return self.option(key, name)

        def partitioned_by(self, *partition_keys: str) -> Self:
            self._partition_keys += partition_keys
            return self

        def comment(self, comment: str) -> Self:
            """No effect."""
            return self

        def build(self) -> TableDescriptor:
            options = tuple(self._options.items())
            return TableDescriptor(
                replace(self._schema, options=options, partition_keys=self._partition_keys)
            )

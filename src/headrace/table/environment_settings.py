"""The settings with which a table environment is made."""

from __future__ import annotations

from typing import Self

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.configuration import Configuration

__all__ = ["EnvironmentSettings"]

_MODE = "execution.runtime-mode"
_CATALOG, _DATABASE = "table.builtin-catalog-name", "table.builtin-database-name"


class EnvironmentSettings:
    """Start with `in_streaming_mode()`, `in_batch_mode()` or `new_instance()`."""

    class Builder:
        def __init__(self) -> None:
            self._configuration = Configuration()

        def _with(self, key: str, value: str) -> Self:
            self._configuration.set_string(key, value)
            return self

        def with_configuration(self, config: Configuration) -> Self:
            self._configuration.add_all(
                require_instance("with_configuration", config, Configuration)
            )
            return self

        def in_batch_mode(self) -> Self:
            return self._with(_MODE, "batch")

        def in_streaming_mode(self) -> Self:
            return self._with(_MODE, "streaming")

        def use_blink_planner(self) -> Self:
            """No effect. Scripts for Flink 1.x call it."""
            return self

        def with_built_in_catalog_name(self, built_in_catalog_name: str) -> Self:
            return self._with(_CATALOG, built_in_catalog_name)

        def with_built_in_database_name(self, built_in_database_name: str) -> Self:
            return self._with(_DATABASE, built_in_database_name)

        def build(self) -> EnvironmentSettings:
            return EnvironmentSettings(Configuration(self._configuration))

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration

    @staticmethod
    def new_instance() -> EnvironmentSettings.Builder:
        return EnvironmentSettings.Builder()

    @staticmethod
    def in_streaming_mode() -> EnvironmentSettings:
        """Results change as rows arrive, and tables may be endless."""
        return EnvironmentSettings.Builder().in_streaming_mode().build()

    @staticmethod
    def in_batch_mode() -> EnvironmentSettings:
        """Tables must end, and a query gives only its final rows."""
        return EnvironmentSettings.Builder().in_batch_mode().build()

    def get_built_in_catalog_name(self) -> str:
        return self._configuration.get_string(_CATALOG, "default_catalog")

    def get_built_in_database_name(self) -> str:
        return self._configuration.get_string(_DATABASE, "default_database")

    def is_streaming_mode(self) -> bool:
        return self._configuration.get_string(_MODE, "streaming").lower() != "batch"

    def get_configuration(self) -> Configuration:
        return self._configuration

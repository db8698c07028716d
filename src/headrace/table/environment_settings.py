"""The settings with which a table environment is made."""

from __future__ import annotations

from typing import Self

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.configuration import Configuration

__all__ = ["EnvironmentSettings"]

_MODE = "execution.runtime-mode"
_CATALOG, _DATABASE = "table.builtin-catalog-name", "table.builtin-database-name"


class EnvironmentSettings:
    """Holds the settings with which a table environment is made.

    Start with `in_streaming_mode()`, `in_batch_mode()` or `new_instance()`.
    """

    class Builder:
        """Collects the settings of a table environment. The default mode is streaming."""

        def __init__(self) -> None:
            self._configuration = Configuration()

        def _with(self, key: str, value: str) -> Self:
            self._configuration.set_string(key, value)
            return self

        def with_configuration(self, config: Configuration) -> Self:
            """Copy in every option of `config`, replacing those that are already set."""
            self._configuration.add_all(
                require_instance("with_configuration", config, Configuration)
            )
            return self

        def in_batch_mode(self) -> Self:
            """Choose batch mode, in which tables must end and a query gives only its final rows."""
            return self._with(_MODE, "batch")

        def in_streaming_mode(self) -> Self:
            """Choose streaming mode, in which results change as rows arrive."""
            return self._with(_MODE, "streaming")

        def use_blink_planner(self) -> Self:
            """Do nothing. Scripts that were written for Flink 1.x call this."""
            return self

        def with_built_in_catalog_name(self, built_in_catalog_name: str) -> Self:
            """Give the catalog another name than `default_catalog`."""
            return self._with(_CATALOG, built_in_catalog_name)

        def with_built_in_database_name(self, built_in_database_name: str) -> Self:
            """Give the first database another name than `default_database`."""
            return self._with(_DATABASE, built_in_database_name)

        def build(self) -> EnvironmentSettings:
            """Return the settings that have been chosen so far."""
            return EnvironmentSettings(Configuration(self._configuration))

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration

    @staticmethod
    def new_instance() -> EnvironmentSettings.Builder:
        """Return a builder, for settings that need more than the mode."""
        return EnvironmentSettings.Builder()

    @staticmethod
    def in_streaming_mode() -> EnvironmentSettings:
        """Return settings under which tables may be endless, and results change as rows arrive."""
        return EnvironmentSettings.Builder().in_streaming_mode().build()

    @staticmethod
    def in_batch_mode() -> EnvironmentSettings:
        """Return settings under which tables must end, and a query gives only its final rows."""
        return EnvironmentSettings.Builder().in_batch_mode().build()

    def get_built_in_catalog_name(self) -> str:
        """Return the name of the catalog, which by default is `default_catalog`."""
        return self._configuration.get_string(_CATALOG, "default_catalog")

    def get_built_in_database_name(self) -> str:
        """Return the name of the first database, which by default is `default_database`."""
        return self._configuration.get_string(_DATABASE, "default_database")

    def is_streaming_mode(self) -> bool:
        """Return True unless batch mode was chosen."""
        return self._configuration.get_string(_MODE, "streaming").lower() != "batch"

    def get_configuration(self) -> Configuration:
        """Return the settings as a `Configuration`, which is no copy."""
        return self._configuration

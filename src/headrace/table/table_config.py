"""The options of a table environment."""

from __future__ import annotations

from datetime import timedelta
from enum import Enum
from typing import Self

from headrace._engine.core.configuration import Configuration
from headrace._engine.core.durations import to_millis
from headrace._sql.errors import unsupported
from headrace._sql.settings import STATE_TTL, TIME_ZONE, read_settings
from headrace._sql.zones import machine_zone_name, zone_named

__all__ = ["SqlDialect", "TableConfig"]


class SqlDialect(Enum):
    """These are the dialects that PyFlink names. Only `DEFAULT`, Flink's own SQL, is supported."""

    DEFAULT = 0
    HIVE = 1


class TableConfig:
    """Holds the options of a table environment, and takes every key of a job's configuration too.

    A change applies to the statements that are run after it.
    """

    def __init__(self) -> None:
        self._configuration = Configuration()

    @staticmethod
    def get_default() -> TableConfig:
        """Return a new configuration in which no option is set."""
        return TableConfig()

    def get(self, key: str, default_value: str) -> str:
        """Return an option's value as text, or `default_value` if it has not been set."""
        return self._configuration.get_string(key, default_value)

    def set(self, key: str, value: str) -> Self:
        """Set an option, such as `table.exec.state.ttl`, and return this configuration."""
        self._configuration.set_string(key, value)
        return self

    def get_configuration(self) -> Configuration:
        """Return the underlying `Configuration`. It is no copy, so changes to it take effect."""
        return self._configuration

    def add_configuration(self, configuration: Configuration) -> None:
        """Copy in every option of `configuration`, replacing those that are already set."""
        self._configuration.add_all(configuration)

    def to_map(self) -> dict[str, str]:
        """Return the options that have been set, as a dict of strings."""
        return self._configuration.to_dict()

    def get_local_timezone(self) -> str:
        """Return the name of the session's time zone, which by default is the machine's."""
        return self.get(TIME_ZONE, machine_zone_name())

    def set_local_timezone(self, timezone_id: str) -> None:
        """Set the time zone in which a TIMESTAMP_LTZ is shown and is cut into windows."""
        zone_named(timezone_id)
        self.set(TIME_ZONE, timezone_id)

    def get_idle_state_retention(self) -> timedelta:
        """Return how long the state of an unchanged key is kept. Zero means for ever."""
        return timedelta(milliseconds=read_settings(self.to_map(), False).state_ttl_ms)

    def set_idle_state_retention(self, duration: timedelta) -> None:
        """Forget the state of a key that has not changed for this long."""
        self.set(STATE_TTL, f"{to_millis('set_idle_state_retention', duration)} ms")

    def get_sql_dialect(self) -> SqlDialect:
        """Return `SqlDialect.DEFAULT`, which is the only dialect."""
        return SqlDialect.DEFAULT

    def set_sql_dialect(self, sql_dialect: SqlDialect) -> None:
        """Accept `SqlDialect.DEFAULT`, and raise an error for any other dialect."""
        if sql_dialect is not SqlDialect.DEFAULT:
            raise unsupported("any SQL dialect but the default")

    def set_python_executable(self, python_exec: str) -> None:
        """Store the path. It has no effect, because workers use the script's interpreter."""
        self.set("python.executable", python_exec)

    def get_python_executable(self) -> str:
        """Return the path that `set_python_executable` stored, or else `"python"`."""
        return self.get("python.executable", "python")

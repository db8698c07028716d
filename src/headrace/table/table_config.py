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
    DEFAULT = 0
    HIVE = 1


class TableConfig:
    """It takes every key of a job's configuration too. A change applies to later statements."""

    def __init__(self) -> None:
        self._configuration = Configuration()

    @staticmethod
    def get_default() -> TableConfig:
        return TableConfig()

    def get(self, key: str, default_value: str) -> str:
        return self._configuration.get_string(key, default_value)

    def set(self, key: str, value: str) -> Self:
        self._configuration.set_string(key, value)
        return self

    def get_configuration(self) -> Configuration:
        """Changes to it take effect."""
        return self._configuration

    def add_configuration(self, configuration: Configuration) -> None:
        self._configuration.add_all(configuration)

    def to_map(self) -> dict[str, str]:
        return self._configuration.to_dict()

    def get_local_timezone(self) -> str:
        return self.get(TIME_ZONE, machine_zone_name())

    def set_local_timezone(self, timezone_id: str) -> None:
        """The zone in which a TIMESTAMP_LTZ is shown and cut into windows."""
        zone_named(timezone_id)
        self.set(TIME_ZONE, timezone_id)

    def get_idle_state_retention(self) -> timedelta:
        return timedelta(milliseconds=read_settings(self.to_map(), False).state_ttl_ms)

    def set_idle_state_retention(self, duration: timedelta) -> None:
        """Forget the state of a key that has not changed for this long."""
        self.set(STATE_TTL, f"{to_millis('set_idle_state_retention', duration)} ms")

    def get_sql_dialect(self) -> SqlDialect:
        return SqlDialect.DEFAULT

    def set_sql_dialect(self, sql_dialect: SqlDialect) -> None:
        if sql_dialect is not SqlDialect.DEFAULT:
            raise unsupported("any SQL dialect but the default")

    def set_python_executable(self, python_exec: str) -> None:
        """No effect: workers use the script's interpreter."""
        self.set("python.executable", python_exec)

    def get_python_executable(self) -> str:
        return self.get("python.executable", "python")

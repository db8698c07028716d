"""The options that start with `table.`. Those that only tune Flink's planner have no effect."""

from collections.abc import Callable, Mapping
from datetime import tzinfo
from typing import Any, NamedTuple, TypeVar

from headrace._engine.core.arguments import shorten
from headrace._engine.core.option_values import choice, duration, whole
from headrace._sql.errors import SqlError, unsupported
from headrace._sql.zones import machine_zone_name, zone_named

T = TypeVar("T")

TIME_ZONE = "table.local-time-zone"
STATE_TTL = "table.exec.state.ttl"
RUNTIME_MODE = "execution.runtime-mode"
_ASYNC = "table.exec.async-scalar"

# Any other value of these would change results, in a way that headrace does not offer.
_FIXED = {
    "table.sql-dialect": "default",
    "table.exec.sink.not-null-enforcer": "error",
    "table.exec.sink.type-length-enforcer": "ignore",
    "table.exec.legacy-cast-behaviour": "disabled",
    "table.exec.source.cdc-events-duplicate": "false",
    "table.exec.emit.early-fire.enabled": "false",
    "table.exec.emit.late-fire.enabled": "false",
}


class TableSettings(NamedTuple):
    is_batch: bool
    zone: tzinfo
    state_ttl_ms: int
    idle_timeout_ms: int
    waits_for_inserts: bool
    column_width: int
    async_capacity: int
    async_timeout_ms: int
    async_attempts: int
    async_delay: float


def parsed(key: str, value: object, parse: Callable[[Any], T]) -> T:
    try:
        return parse(value)
    except ValueError as expected:
        raise SqlError(f"'{key}' needs {expected}, not {shorten(value)}.") from None


def read_settings(entries: Mapping[str, str], is_batch: bool) -> TableSettings:
    def get(key: str, parse: Callable[[Any], T], default: T) -> T:
        return parsed(key, entries[key], parse) if key in entries else default

    for key, only in _FIXED.items():
        if entries.get(key, only).lower() != only:
            raise unsupported(f"any value of '{key}' but '{only}'")
    zone = entries.get(TIME_ZONE, "default")
    retries = entries.get(f"{_ASYNC}.retry-strategy", "").upper() != "NO_RETRY"
    return TableSettings(
        is_batch,
        zone_named(machine_zone_name() if zone == "default" else zone),
        get(STATE_TTL, duration(0), 0),
        get("table.exec.source.idle-timeout", duration(0), 0),
        get("table.dml-sync", choice("true", "false"), "false") == "true",
        get("table.display.max-column-width", whole(4), 30),
        get(f"{_ASYNC}.max-concurrent-operations", whole(1), 10),
        get(f"{_ASYNC}.timeout", duration(1), 180_000),
        get(f"{_ASYNC}.max-attempts", whole(1), 3) if retries else 1,
        get(f"{_ASYNC}.retry-delay", duration(0), 100) / 1000,
    )

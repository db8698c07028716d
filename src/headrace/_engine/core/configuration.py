"""Configuration as a user writes it: keys and values, not yet checked against the options."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from headrace._engine.core.arguments import describe, require_instance, shorten
from headrace._engine.core.option_values import boolean, number, whole

T = TypeVar("T")
D = TypeVar("D")


class Configuration:
    """Holds options by their keys. An environment checks them when it is given the configuration.

    Examples:
        >>> configuration = Configuration().set_integer("parallelism.default", 2)
        >>> StreamExecutionEnvironment.get_execution_environment(configuration).get_parallelism()
        2
    """

    def __init__(self, other: Configuration | None = None) -> None:
        self._entries: dict[str, object] = {}
        if other is not None:
            self._entries.update(require_instance("Configuration", other, Configuration)._entries)

    @classmethod
    def from_dict(cls, map: Mapping[str, str]) -> Self:
        """Return a new configuration that has these entries."""
        configuration = cls()
        for key, value in require_instance("from_dict", map, Mapping).items():
            configuration._set("from_dict", key, value, str, int, float)
        return configuration

    @staticmethod
    def parse_list_value(value: str | None) -> list[Any]:
        """Return the items of text such as `a;b`, or of a list in YAML."""
        if not value:
            return []
        import yaml

        try:
            parsed = yaml.safe_load(value)
        except yaml.YAMLError:
            parsed = None
        return parsed if isinstance(parsed, list) else value.split(";")

    def get_string(self, key: str, default_value: D) -> str | D:
        """Return the key's value as text, or `default_value` if the key is not set."""
        return self._get("get_string", key, _as_text, default_value)

    def set_string(self, key: str, value: str) -> Self:
        """Set the key to this text, and return the configuration."""
        return self._set("set_string", key, value, str)

    def get_integer(self, key: str, default_value: D) -> int | D:
        """Return the key's value as an integer, or `default_value` if the key is not set."""
        return self._get("get_integer", key, whole(), default_value)

    def set_integer(self, key: str, value: int) -> Self:
        """Set the key to this integer, and return the configuration."""
        return self._set("set_integer", key, value, int)

    def get_boolean(self, key: str, default_value: D) -> bool | D:
        """Return the key's value as True or False, or `default_value` if the key is not set."""
        return self._get("get_boolean", key, boolean, default_value)

    def set_boolean(self, key: str, value: bool) -> Self:
        """Set the key to True or False, and return the configuration."""
        return self._set("set_boolean", key, value, bool)

    def get_float(self, key: str, default_value: D) -> float | D:
        """Return the key's value as a float, or `default_value` if the key is not set."""
        return self._get("get_float", key, number(), default_value)

    def set_float(self, key: str, value: float) -> Self:
        """Set the key to this number, and return the configuration."""
        value = float(require_instance("set_float", value, float, int))
        return self._set("set_float", key, value, float)

    def get_bytearray(self, key: str, default_value: D) -> bytearray | D:
        """Return the key's value as a `bytearray`, or `default_value` if the key is not set."""
        return self._get("get_bytearray", key, _as_bytearray, default_value)

    def set_bytearray(self, key: str, value: bytearray | bytes) -> Self:
        """Set the key to a copy of these bytes, and return the configuration."""
        frozen = bytes(require_instance("set_bytearray", value, bytearray, bytes))
        return self._set("set_bytearray", key, frozen, bytes)

    def key_set(self) -> set[str]:
        """Return a new set of the keys that have been set."""
        return set(self._entries)

    def contains_key(self, key: str) -> bool:
        """Return whether a value has been set for `key`."""
        return key in self._entries

    def remove_config(self, key: str) -> bool:
        """Remove `key`, and return whether it was set."""
        return self._entries.pop(key, None) is not None

    def add_all(self, other: Configuration, prefix: str | None = None) -> Self:
        """Copy in the entries of `other`, with `prefix` before each key."""
        entries = require_instance("add_all", other, Configuration)._entries
        self._entries.update({(prefix or "") + key: value for key, value in entries.items()})
        return self

    def add_all_to_dict(self, target_dict: dict[str, Any]) -> None:
        """Copy the entries into `target_dict`, with the types that they were set with."""
        target_dict.update(self._entries)

    def to_dict(self) -> dict[str, str]:
        """Return a new dict of the entries, with every value as text."""
        return {key: _as_text(value) for key, value in self._entries.items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Configuration) and self._entries == other._entries

    def __hash__(self) -> int:
        return hash(frozenset(self._entries))

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{key}={value}" for key, value in self.to_dict().items()) + "}"

    def _get(self, call: str, key: str, parse: Callable[[object], T], default: D) -> T | D:
        if key not in self._entries:
            return default
        value = self._entries[key]
        try:
            return parse(value)
        except ValueError as expected:
            raise ValueError(f"{call}() needs {expected}, but {key} is {shorten(value)}") from None

    def _set(self, call: str, key: str, value: object, *kinds: type) -> Self:
        if not isinstance(key, str):
            raise TypeError(f"{call}() needs a str as the key, not {describe(key)}")
        self._entries[key] = require_instance(call, value, *kinds)
        return self


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _as_bytearray(value: object) -> bytearray:
    if not isinstance(value, bytes):
        raise ValueError("bytes")
    return bytearray(value)

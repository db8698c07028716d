"""Typed configuration keys."""

from __future__ import annotations

from typing import Generic, TypeVar

from headrace._engine.core.arguments import require_instance

__all__ = ["ConfigOption", "ConfigOptions"]

T = TypeVar("T")


class ConfigOption(Generic[T]):
    """A key with a default, made by `ConfigOptions.key`. As in PyFlink, it is opaque."""

    def __init__(self, key: str, default: T | None) -> None:
        self._key = key
        self._default = default

    def __repr__(self) -> str:
        return f"ConfigOption({self._key!r}, {self._default!r})"


class ConfigOptions:
    """Builds a `ConfigOption`: `ConfigOptions.key("a.b").int_type().default_value(1)`."""

    @staticmethod
    def key(key: str) -> ConfigOptions.OptionBuilder:
        return ConfigOptions.OptionBuilder(require_instance("ConfigOptions.key", key, str))

    class OptionBuilder:
        """Chooses the option's type."""

        def __init__(self, key: str) -> None:
            self._key = key

        def boolean_type(self) -> ConfigOptions.TypedConfigOptionBuilder[bool]:
            return ConfigOptions.TypedConfigOptionBuilder(self._key, bool)

        def int_type(self) -> ConfigOptions.TypedConfigOptionBuilder[int]:
            return ConfigOptions.TypedConfigOptionBuilder(self._key, int)

        def float_type(self) -> ConfigOptions.TypedConfigOptionBuilder[float]:
            return ConfigOptions.TypedConfigOptionBuilder(self._key, float, int)

        def string_type(self) -> ConfigOptions.TypedConfigOptionBuilder[str]:
            return ConfigOptions.TypedConfigOptionBuilder(self._key, str)

        long_type = int_type
        double_type = float_type

    class TypedConfigOptionBuilder(Generic[T]):
        """Chooses the option's default."""

        def __init__(self, key: str, *kinds: type) -> None:
            self._key = key
            self._kinds = kinds

        def default_value(self, value: T) -> ConfigOption[T]:
            return ConfigOption(self._key, require_instance("default_value", value, *self._kinds))

        def no_default_value(self) -> ConfigOption[T]:
            return ConfigOption(self._key, None)

"""Typed configuration keys."""

from __future__ import annotations

from typing import Generic, TypeVar

from headrace._engine.core.arguments import require_instance

__all__ = ["ConfigOption", "ConfigOptions"]

T = TypeVar("T")


class ConfigOption(Generic[T]):
    """Holds a key with its default value. As in PyFlink, it has no public methods."""

    def __init__(self, key: str, default: T | None) -> None:
        self._key = key
        self._default = default

    def __repr__(self) -> str:
        return f"ConfigOption({self._key!r}, {self._default!r})"


class ConfigOptions:
    """Builds a `ConfigOption`, as in `ConfigOptions.key("a.b").int_type().default_value(1)`."""

    @staticmethod
    def key(key: str) -> ConfigOptions.OptionBuilder:
        """Start an option with this key. The next call chooses its type."""
        return ConfigOptions.OptionBuilder(require_instance("ConfigOptions.key", key, str))

    class OptionBuilder:
        """Chooses the option's type."""

        def __init__(self, key: str) -> None:
            self._key = key

        def boolean_type(self) -> ConfigOptions.TypedConfigOptionBuilder[bool]:
            """Make the option's value True or False."""
            return ConfigOptions.TypedConfigOptionBuilder(self._key, bool)

        def int_type(self) -> ConfigOptions.TypedConfigOptionBuilder[int]:
            """Make the option's value an integer."""
            return ConfigOptions.TypedConfigOptionBuilder(self._key, int)

        def float_type(self) -> ConfigOptions.TypedConfigOptionBuilder[float]:
            """Make the option's value a number that may have a fraction."""
            return ConfigOptions.TypedConfigOptionBuilder(self._key, float, int)

        def string_type(self) -> ConfigOptions.TypedConfigOptionBuilder[str]:
            """Make the option's value text."""
            return ConfigOptions.TypedConfigOptionBuilder(self._key, str)

        long_type = int_type
        double_type = float_type

    class TypedConfigOptionBuilder(Generic[T]):
        """Chooses the option's default."""

        def __init__(self, key: str, *kinds: type) -> None:
            self._key = key
            self._kinds = kinds

        def default_value(self, value: T) -> ConfigOption[T]:
            """Return the option with this default, which must have the chosen type."""
            return ConfigOption(self._key, require_instance("default_value", value, *self._kinds))

        def no_default_value(self) -> ConfigOption[T]:
            """Return the option with None as its default."""
            return ConfigOption(self._key, None)

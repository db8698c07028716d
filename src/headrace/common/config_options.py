"""Typed configuration keys."""

from headrace._engine.core.configuration import ConfigOption, ConfigOptions

__all__ = ["ConfigOption", "ConfigOptions"]

"""A job's configuration as the engine reads it: layered, parsed and checked."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, TypeVar

from headrace._engine.core.arguments import require_instance, shorten
from headrace._engine.core.configuration import Configuration
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.log import log
from headrace._engine.core.option_values import amounts, pairs
from headrace._engine.core.options import (
    IGNORED_KEYS,
    JOB_PARAMETERS_KEY,
    OPTIONS,
    STORAGE_KEYS,
    Option,
)

if TYPE_CHECKING:
    from yaml import Node

T = TypeVar("T")

COMMAND_LINE: dict[str, str] = {}
"""What the `headrace` command was given. It overrides the file, and code overrides it."""

_reported_keys: set[str] = set()


class Settings:
    """The value of every option: `settings[CHECKPOINT_INTERVAL]`."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        # What keys have said, without what setters did since.
        self._configured: dict[str, Any] = {}
        self.job_parameters: dict[str, str] = {}
        self.storage_keys: dict[str, str] = {}
        self.security_keys: dict[str, str] = {}
        """Those of Flink's that are no option here. The planner refuses a job that needs one."""
        self.python_files: list[str] = []
        self.migrations: dict[str, Any] = {}
        """Functions by the name of a class in state. A plan takes them out of its copy."""
        self.inert: dict[str, Any] = {}
        """What setters with no effect were given, kept only for their getters."""

    @classmethod
    def load(cls, configuration: Configuration | None = None) -> Settings:
        """Layer the file named by HEADRACE_CONF, the command line and `configuration`."""
        settings = cls()
        if path := os.environ.get("HEADRACE_CONF"):
            entries = read_yaml(path)
            try:
                settings.update(entries)
            except InvalidJobError as error:
                raise InvalidJobError(f"{path}: {error}") from None
        settings.update(COMMAND_LINE)
        if configuration is not None:
            require_instance("get_execution_environment", configuration, Configuration)
            settings.update(configuration.to_dict())
        return settings

    def __getitem__(self, option: Option[T]) -> T:
        value: T = self._values.get(option.key, option.default)
        return value

    def __setitem__(self, option: Option[Any], value: object) -> None:
        self._values[option.key] = _parse(option.key, option.parse, value)

    def assign(self, call: str, option: Option[Any], value: object, *kinds: type) -> None:
        """Set an option for the setter `call`, which takes `kinds` and is named in any error."""
        value = require_instance(call, value, *kinds)
        self._values[option.key] = _parse(f"{call}()", option.parse, value)

    def is_set(self, option: Option[Any]) -> bool:
        """Whether a value was chosen, even one that equals the default."""
        return option.key in self._values

    def unset(self, option: Option[Any]) -> None:
        """Go back to the default."""
        self._values.pop(option.key, None)

    def revert(self, option: Option[Any]) -> None:
        """Go back to what the layers of configuration said, or else to the default."""
        self.unset(option)
        if option.key in self._configured:
            self._values[option.key] = self._configured[option.key]

    def update(self, mapping: Mapping[str, object]) -> None:
        """Put one more layer on top. If any of it is wrong, none of it takes effect."""
        layer: dict[str, Any] = {}
        spellings: dict[str, str] = {}
        parameters: dict[str, str] = {}
        storage_keys: dict[str, str] = {}
        security_keys: dict[str, str] = {}
        for key, value in mapping.items():
            if option := OPTIONS.get(key):
                parsed = _parse(key, option.parse, value)
                first = spellings.setdefault(option.key, key)
                if layer.setdefault(option.key, parsed) != parsed:
                    raise InvalidJobError(
                        f"{first} and {key} are one setting, but were given "
                        f"{shorten(mapping[first])} and {shorten(value)}: keep one"
                    )
            elif key == JOB_PARAMETERS_KEY:
                parameters.update(_parse(key, pairs, value))
            elif key.startswith(f"{JOB_PARAMETERS_KEY}."):
                parameters[key.removeprefix(f"{JOB_PARAMETERS_KEY}.")] = str(value)
            elif any(fnmatchcase(key, pattern) for pattern in STORAGE_KEYS):
                storage_keys[key] = str(value)
            elif any(fnmatchcase(key, pattern) for pattern in IGNORED_KEYS):
                continue
            elif key.startswith("security."):
                security_keys[key] = str(value).strip()
            else:
                _report_unknown(key)
        self._values.update(layer)
        self._configured.update(layer)
        self.job_parameters.update(parameters)
        self.storage_keys.update(storage_keys)
        # An empty value takes back what a lower layer has set.
        self.security_keys = {k: v for k, v in (self.security_keys | security_keys).items() if v}

    def copy(self) -> Settings:
        """Settings that later changes to these do not reach."""
        functions = {id(each): each for each in self.migrations.values()}
        return copy.deepcopy(self, functions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and vars(self) == vars(other)


def _parse(subject: str, parse: Callable[[Any], T], value: object) -> T:
    try:
        return parse(value)
    except ValueError as expected:
        raise InvalidJobError(f"{subject} needs {expected}, not {shorten(value)}") from None


def _report_unknown(key: str) -> None:
    if key in _reported_keys:
        return
    _reported_keys.add(key)
    log.warning("Unknown configuration key %s has no effect.%s", key, suggestion_for(key))


def suggestion_for(key: str) -> str:
    """A sentence that names the known key which is most like this one, if any is."""
    import difflib

    known = [*OPTIONS, JOB_PARAMETERS_KEY, *(name for name in IGNORED_KEYS if "*" not in name)]
    nearest = difflib.get_close_matches(key, known, n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def read_yaml(path: str | os.PathLike[str]) -> dict[str, object]:
    """The entries of a file like Flink's config.yaml, by dotted key. Values stay as text."""
    import yaml

    entries: dict[str, object] = {}
    try:
        # Nodes, not values: loading would turn `off` into False, and hide a repeated key.
        with open(path, "rb") as file:
            root = yaml.compose(file, yaml.SafeLoader)
        for key, value in _flatten("", root) if root else ():
            if entries.setdefault(key, value) != value:
                raise ValueError(f"{key} is given twice, with different values")
    except OSError as error:
        raise InvalidJobError(
            f"Cannot read the configuration file {path}: {error.strerror}"
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidJobError(f"The configuration file {path} is malformed: {error}") from None
    return entries


def _flatten(key: str, node: Node) -> Iterator[tuple[str, object]]:
    import yaml

    if isinstance(node, yaml.MappingNode) and key in OPTIONS and OPTIONS[key].parse is amounts:
        yield key, dict(_flatten("", node))
    elif isinstance(node, yaml.MappingNode):
        for name, child in node.value:
            yield from _flatten(f"{key}.{name.value}" if key else str(name.value), child)
    elif node.tag.endswith(":null"):
        return
    elif not key:
        raise ValueError("it must hold lines of the form `key: value`")
    elif isinstance(node, yaml.SequenceNode):
        yield key, [item.value for item in node.value]
    else:
        yield key, node.value

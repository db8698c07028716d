"""Libraries that only some jobs need."""

from importlib import import_module
from typing import Any

from headrace._engine.core.errors import InvalidJobError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """The module, or an error that says `purpose` needs it and how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InvalidJobError(
            f"{purpose} needs the {extra!r} extra, since {error.name} is not installed. "
            f'In your clone of headrace, run: pip install ".[{extra}]"'
        ) from None

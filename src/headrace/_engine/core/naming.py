"""Public names for engine classes."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=Callable[..., object])


def public(module: str) -> Callable[[T], T]:
    """Pickle and print a class under the public module that exports it.

    Checkpoints hold pickles, so a class that reaches one must not be named by its private path.
    """

    def rename(definition: T) -> T:
        definition.__module__ = module
        return definition

    return rename

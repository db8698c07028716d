"""A library that a script builds on."""

from typing import ClassVar

NOT_GIVEN = object()


def is_given(value):
    return value is not NOT_GIVEN


class Plugin:
    known: ClassVar = set()

    def __init_subclass__(cls):
        cls.known.add(cls.__name__)


class Format:
    def __init_subclass__(cls, *, suffix):
        cls.suffix = suffix

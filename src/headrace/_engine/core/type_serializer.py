"""The serializer interface that PyFlink's window assigners mention."""

from abc import ABC, abstractmethod
from io import BytesIO
from typing import Generic, TypeVar

T = TypeVar("T")


class TypeSerializer(ABC, Generic[T]):
    """Writes a value as bytes and reads it back. The engine pickles, and never calls one."""

    @abstractmethod
    def serialize(self, element: T, stream: BytesIO) -> None:
        """Append `element` to `stream`."""

    @abstractmethod
    def deserialize(self, stream: BytesIO) -> T:
        """Read the next value from `stream`."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

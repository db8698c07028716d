"""What `create_input` takes."""

from abc import ABC, abstractmethod

from headrace._engine.core.sources import Source

__all__ = ["InputFormat"]


class InputFormat(ABC):
    """The base of `AvroInputFormat`. For input of your own, subclass `Source`."""

    @abstractmethod
    def _create_source(self) -> Source: ...

"""The functions that get many records or keys in one call."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from headrace._engine.core.functions import Function
from headrace._engine.core.generics import Generic, K, V
from headrace._engine.core.naming import public

_PUBLIC = "headrace.datastream.functions"


@public(_PUBLIC)
class MapBatchesFunction(Function):
    """Turns a batch of records into one result for each. Load a model in `open`."""

    _callable_as = "map_batch"

    @abstractmethod
    def map_batch(self, batch: Any) -> Any:
        """Return as many results as the batch has records, in the same order."""


@public(_PUBLIC)
class LookupFunction(Function, Generic[K, V]):
    """Finds the rows that `lookup_join` adds to records.

    It is called on a thread of its own, one call at a time. A call that has timed out is left
    behind, so it may still be running during the next one.
    """

    _callable_as = "lookup"

    @abstractmethod
    def lookup(self, keys: list[K]) -> Mapping[K, V]:
        """Return the row of each of these distinct keys. Leave out a key that has no row."""

"""Runs a function on batches of records, as lists or as columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._engine.core.batch_functions import MapBatchesFunction
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.log import count_of
from headrace._engine.operators.batching import BatchingOperator
from headrace._engine.operators.columns import as_batch, as_records


class BatchForm(NamedTuple):
    """What the function gets, and whether each result is paired with its record."""

    batch_format: str
    fields: Sequence[str] | None
    with_input: bool


class MapBatchesOperator(BatchingOperator):
    kind = "map_batches"

    def __init__(
        self, function: MapBatchesFunction, form: BatchForm, max_size: int, max_delay_ms: int
    ) -> None:
        super().__init__(max_size, max_delay_ms, function)
        self._function, self._form = function, form

    def results_of(self, values: list[Any]) -> Sequence[Any]:
        batch_format, fields, with_input = self._form
        results = as_records(self._function.map_batch(as_batch(values[:], batch_format, fields)))
        if len(results) != len(values):
            raise BadRecordError(
                f"map_batches() needs one result for each record, but got {len(results):,} for "
                f"{count_of(len(values), 'record')}. To drop records, filter() afterwards"
            )
        return list(zip(values, results, strict=True)) if with_input else results

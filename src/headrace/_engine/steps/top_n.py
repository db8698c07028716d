"""The records that rank highest, for a key or a window."""

from collections.abc import Iterator
from typing import Any

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.functions import AggregateFunction, KeySelector, RuntimeContext
from headrace._engine.core.process_functions import KeyedProcessFunction
from headrace._engine.core.state import ValueStateDescriptor
from headrace._engine.core.stored_names import RANKING
from headrace._engine.core.ttl import StateTtlConfig
from headrace._engine.steps.in_order import ANY

ORDER = "order"
"""The setting that says whether the lowest or the highest rank is best."""

Ranking = list[tuple[Any, Any]]
"""At most n pairs of a rank and a record, the best first. Of equal ranks the older comes first."""


class TopN(AggregateFunction):
    def __init__(self, n: int, by: KeySelector, is_ascending: bool) -> None:
        self._n = n
        self.by = by
        self._is_ascending = is_ascending

    def _state_settings(self) -> dict[str, str]:
        return {"n": str(self._n), ORDER: "ascending" if self._is_ascending else "descending"}

    def open(self, runtime_context: RuntimeContext) -> None:
        self.by.open(runtime_context)
        self._rank_of = self.by.get_key

    def close(self) -> None:
        self.by.close()

    def rank(self, record: Any) -> Any:
        rank = self._rank_of(record)
        if rank is None or rank != rank:
            raise BadRecordError(f"top_n() cannot rank a record by {rank}: filter such records out")
        return rank

    def admits(self, ranking: Ranking, rank: Any) -> bool:
        return len(ranking) < self._n or self._beats(rank, ranking[-1][0])

    def _beats(self, rank: Any, other: Any) -> bool:
        return bool(rank < other if self._is_ascending else rank > other)

    def with_entry(self, ranking: Ranking, rank: Any, record: Any) -> Ranking:
        place = len(ranking)
        while place > 0 and self._beats(rank, ranking[place - 1][0]):
            place -= 1
        return [*ranking[:place], (rank, record), *ranking[place : self._n - 1]]

    def create_accumulator(self) -> Ranking:
        return []

    def add(self, value: Any, accumulator: Ranking) -> Ranking:
        rank = self.rank(value)
        if self.admits(accumulator, rank):
            return self.with_entry(accumulator, rank, value)
        return accumulator

    def merge(self, acc_a: Ranking, acc_b: Ranking) -> Ranking:
        for rank, record in acc_b:
            if self.admits(acc_a, rank):
                acc_a = self.with_entry(acc_a, rank, record)
        return acc_a

    def get_result(self, accumulator: Ranking) -> list[Any]:
        return [record for _, record in accumulator]


class RunningTopN(KeyedProcessFunction):
    """Emits a key's best records each time that they change."""

    def __init__(self, top: TopN, ttl: StateTtlConfig | None) -> None:
        self.top = top
        self._ttl = ttl

    def _state_settings(self) -> dict[str, str]:
        return self.top._state_settings()

    def open(self, runtime_context: RuntimeContext) -> None:
        descriptor = ValueStateDescriptor(RANKING, ANY)
        if self._ttl is not None:
            descriptor.enable_time_to_live(self._ttl)
        self._ranking = runtime_context.get_state(descriptor)
        self.top.open(runtime_context)

    def close(self) -> None:
        self.top.close()

    def process_element(self, value: Any, ctx: Any) -> Iterator[list[Any]]:
        ranking, rank = self._ranking.value() or [], self.top.rank(value)
        if self.top.admits(ranking, rank):
            ranking = self.top.with_entry(ranking, rank, value)
            self._ranking.update(ranking)
            yield self.top.get_result(ranking)

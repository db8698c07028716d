"""The ready-made steps that streams offer beyond PyFlink's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.async_functions import AsyncRetryStrategy, has_exception_predicate
from headrace._engine.core.batch_functions import LookupFunction, MapBatchesFunction
from headrace._engine.core.durations import Duration, Time, to_millis
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.functions import Function, KeySelector, as_function
from headrace._engine.core.generics import Generic, T_co, V
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.ttl import StateTtlConfig
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.operators.columns import BATCH_FORMATS, library_for
from headrace._engine.operators.lookup_join import LookupJoinOperator, LookupSettings
from headrace._engine.operators.map_batches import BatchForm, MapBatchesOperator
from headrace._engine.operators.process import ProcessOperator
from headrace._engine.steps.deduplication import Deduplicate
from headrace._engine.steps.in_order import InEventTimeOrder
from headrace._engine.steps.temporal_join import TemporalJoin
from headrace._engine.steps.top_n import RunningTopN, TopN

if TYPE_CHECKING:
    from headrace.datastream._streams.keyed import KeyedStream
    from headrace.datastream._streams.stream import DataStream

_Selector = KeySelector | Callable[[Any], Any]
_Span = Duration | Time
_BRIEFLY, _A_MINUTE = Duration.of_millis(20), Duration.of_minutes(1)
_HALF_A_MINUTE = Duration.of_seconds(30)
_THREE_RETRIES: AsyncRetryStrategy[Any] = AsyncRetryStrategy.exponential_backoff(
    3, 100, 1000, 3, None, has_exception_predicate
)


class BatchSteps(Generic[T_co]):
    """The steps of `DataStream` that work on batches of records."""

    def map_batches(
        self,
        func: MapBatchesFunction | Callable[[Any], Any],
        output_type: TypeInformation | None = None,
        *,
        batch_format: Literal["list", "arrow", "numpy"] = "list",
        fields: Sequence[str] | None = None,
        with_input: bool = False,
        max_size: int = 4096,
        max_delay: _Span = _BRIEFLY,
    ) -> DataStream:
        """Call a function with many records at once, as a model needs.

        The function gets a list, a `pyarrow.RecordBatch` or a dict of NumPy arrays, and returns one
        result for each record. `fields` names the only columns that it needs. Each result keeps its
        record's place and timestamp, and `with_input` emits `(record, result)` pairs. A batch has
        at most `max_size` records, and waits at most about `max_delay` to fill. PyFlink does not
        have this.
        """
        call = "map_batches"
        library_for(_one_of(call, "batch_format", batch_format, BATCH_FORMATS))
        if fields is not None:
            if batch_format == "list":
                raise ValueError("map_batches() takes `fields` only with 'arrow' or 'numpy'")
            require_instance(call, fields, list, tuple)
        operator = MapBatchesOperator(
            as_function(call, func, MapBatchesFunction),
            BatchForm(batch_format, fields, require_instance(call, with_input, bool)),
            require_int(call, max_size, 1),
            _millis(call, max_delay, 0),
        )
        return _unkeyed(self)._then(call, "MapBatches", operator, output_type)

    def lookup_join(
        self,
        key_selector: KeySelector[T_co, Any] | Callable[[T_co], Any],
        lookup: LookupFunction[Any, V] | Callable[[list[Any]], Mapping[Any, V]],
        *,
        how: Literal["inner", "left"] = "inner",
        cache_size: int = 0,
        cache_ttl: _Span = _A_MINUTE,
        timeout: _Span = _HALF_A_MINUTE,
        retries: AsyncRetryStrategy[Any] = _THREE_RETRIES,
        max_batch_size: int = 1000,
        max_delay: _Span = _BRIEFLY,
    ) -> DataStream[tuple[T_co, V]]:
        """Emit `(record, row)`, with the row that `lookup` finds for its key.

        `lookup` gets a list of distinct keys, and returns a dict of their rows. A record without a
        row is dropped, or with `how="left"` paired with None. Each subtask keeps up to `cache_size`
        rows for `cache_ttl`. A call that raises or takes longer than `timeout` is tried again as
        `retries` says, and then fails the job. PyFlink does not have this.
        """
        call = "lookup_join"
        settings = LookupSettings(
            _keeps_unmatched(call, how),
            require_int(call, cache_size, 0),
            _millis(call, cache_ttl),
            _millis(call, timeout),
            require_instance(call, retries, AsyncRetryStrategy),
            require_int(call, max_batch_size, 1),
            _millis(call, max_delay, 0),
        )
        key_of = as_function(call, key_selector, KeySelector)
        operator = LookupJoinOperator(as_function(call, lookup, LookupFunction), key_of, settings)
        return _unkeyed(self)._then(call, "Lookup Join", operator, None)


class KeyedSteps(Generic[T_co]):
    """The steps of `KeyedStream` that are built on its state and timers.

    A record is late if the watermark has already reached its timestamp. It goes to the side output
    `late_data`, or without one it is dropped and counted.
    """

    def sort_by_event_time(self, *, late_data: OutputTag | None = None) -> DataStream[T_co]:
        """Emit each key's records in order of timestamp.

        A record waits until the watermark reaches it. Those with equal timestamps keep their order.
        PyFlink does not have this.
        """
        call = "sort_by_event_time"
        return self._passing_on("Sort", InEventTimeOrder(call, late_tag(call, late_data)))

    def deduplicate(
        self,
        period: _Span,
        *,
        keep: Literal["first", "last"] = "first",
        late_data: OutputTag | None = None,
    ) -> DataStream[T_co]:
        """Keep one record of each key within a period of event time.

        A key's earliest record opens a period, and its first record after that period opens the
        next. The first record is emitted when the watermark reaches it, and the last one when the
        watermark reaches the period's end. The key's state goes at that end too. PyFlink does not
        have this.
        """
        call = "deduplicate"
        keeps_first = _one_of(call, "keep", keep, ("first", "last")) == "first"
        function = Deduplicate(_millis(call, period), keeps_first, late_tag(call, late_data))
        return self._passing_on("Deduplicate", function)

    def top_n(
        self,
        n: int,
        by: KeySelector[T_co, Any] | Callable[[T_co], Any],
        *,
        ascending: bool = False,
        ttl: StateTtlConfig | None = None,
    ) -> DataStream[list[T_co]]:
        """Emit a list of the key's `n` best records so far, whenever it changes.

        The best record has the highest `by(record)`, or with `ascending` the lowest. A key keeps
        its `n` records for ever, unless `ttl` gives them a time to live. PyFlink does not have
        this.
        """
        if ttl is not None:
            require_instance("top_n", ttl, StateTtlConfig)
        function = RunningTopN(top_n(n, by, ascending), ttl)
        operator = ProcessOperator(function, "process_element")
        return cast("KeyedStream", self)._then("top_n", "Top-N", operator, None)

    def temporal_join(
        self,
        versions: KeyedStream[V, Any],
        *,
        how: Literal["inner", "left"] = "inner",
        late_data: OutputTag | None = None,
    ) -> DataStream[tuple[T_co, V]]:
        """Emit `(event, version)`, with the version that held at the event's time.

        Each record of `versions` holds for its key from its timestamp until the next one. A `Row`
        whose kind is DELETE or UPDATE_BEFORE ends a version. An event without one is dropped, or
        with `how="left"` paired with None. The state has one entry for each key that has had a
        version. PyFlink does not have this.
        """
        call, events = "temporal_join", cast("KeyedStream", self)
        if not events._partner(call, versions)._is_keyed:
            raise InvalidJobError("temporal_join() needs key_by() on the stream of versions too")
        function = TemporalJoin(_keeps_unmatched(call, how), late_tag(call, late_data))
        operator = ProcessOperator(function, "process_element1", "process_element2")
        return events._then(call, "Temporal Join", operator, None, versions)

    def _passing_on(self, name: str, function: Function) -> DataStream:
        operator = ProcessOperator(function, "process_element")
        return cast("KeyedStream", self)._then_alike(name, operator, keyed=True)


def top_n(n: int, by: _Selector, ascending: bool) -> TopN:
    call = "top_n"
    rank_of = as_function(call, by, KeySelector)
    return TopN(require_int(call, n, 1), rank_of, require_instance(call, ascending, bool))


def late_tag(call: str, tag: OutputTag | None) -> OutputTag | None:
    return None if tag is None else require_instance(call, tag, OutputTag)


def _unkeyed(stream: Any) -> DataStream:
    """A batch mixes keys, so its function has no keyed state. The partitioning stays."""
    from headrace.datastream._streams.stream import DataStream

    return DataStream(stream._environment, stream._origins, stream._type)


def _keeps_unmatched(call: str, how: str) -> bool:
    return _one_of(call, "how", how, ("inner", "left")) == "left"


def _one_of(call: str, name: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise ValueError(f"{call}() needs {name}={' or '.join(map(repr, choices))}, not {value!r}")
    return value


def _millis(call: str, span: _Span, least: int = 1) -> int:
    if (millis := to_millis(call, span)) < least:
        raise ValueError(f"{call}() needs a time of at least {least} ms, not {millis} ms")
    return millis

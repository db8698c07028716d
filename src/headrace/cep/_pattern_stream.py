"""A pattern applied to a stream."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self, overload

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.functions import Function, NullByteKeySelector, as_function
from headrace._engine.core.generics import Emitted, Generic, Loosely, R, T
from headrace._engine.core.naming import public
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.operators.process import ProcessOperator
from headrace._engine.steps.patterns import results
from headrace._engine.steps.patterns.matcher import Matcher, ProcessingTimeMatcher
from headrace._engine.steps.patterns.results import (
    Match,
    PatternFlatSelectFunction,
    PatternFlatTimeoutFunction,
    PatternProcessFunction,
    PatternSelectFunction,
    PatternTimeoutFunction,
)
from headrace.cep._pattern import Pattern
from headrace.datastream import DataStream


@public("headrace.cep")
class CEP:
    """Searches a stream for sequences of events that fit a `Pattern`.

    Examples:
        >>> pattern = Pattern.begin("low").where(lambda n: n < 3)
        >>> pattern = pattern.next("high").where(lambda n: n > 7)
        >>> numbers = env.from_collection([1, 5, 2, 9])
        >>> matches = CEP.pattern(numbers, pattern).in_processing_time()
        >>> list(matches.select(lambda match: match).execute_and_collect())
        [{'low': [2], 'high': [9]}]
    """

    @staticmethod
    def pattern(input: DataStream[T], pattern: Pattern) -> PatternStream[T]:
        """Look for the pattern within each key. A stream without keys is searched as a whole."""
        stream = require_instance("CEP.pattern", input, DataStream)
        keyed = stream if stream._is_keyed else stream.key_by(NullByteKeySelector())
        return PatternStream(keyed, require_instance("CEP.pattern", pattern, Pattern))


@public("headrace.cep")
class PatternStream(Generic[T]):
    """Stands for a pattern's matches. `select`, `flat_select` or `process` makes them a stream.

    A match is a dict from the name of each step to the list of the events that it took.
    """

    def __init__(self, stream: DataStream, pattern: Pattern) -> None:
        self._stream, self._pattern = stream, pattern
        self._matcher = Matcher
        self._late_tag: OutputTag | None = None
        self._limit = 10_000

    def in_event_time(self) -> Self:
        """Match events in order of timestamp. This is the default."""
        self._matcher = Matcher
        return self

    def in_processing_time(self) -> Self:
        """Match events as they arrive, and measure `within` on the clock."""
        self._matcher = ProcessingTimeMatcher
        return self

    def side_output_late_data(self, output_tag: OutputTag) -> Self:
        """Send events that the watermark has already passed there, instead of dropping them."""
        self._late_tag = require_instance("side_output_late_data", output_tag, OutputTag)
        return self

    def max_partial_matches(self, limit: int) -> Self:
        """Fail the job if one key has more partial matches than this. The default is 10,000."""
        self._limit = require_int("max_partial_matches", limit, 1)
        return self

    @overload
    def select(
        self,
        function: PatternSelectFunction[T, R] | Callable[[dict[str, list[T]]], Loosely[R]],
        output_type: None = None,
        *,
        timeout_tag: OutputTag | None = None,
        on_timeout: PatternTimeoutFunction | Callable[[Match, int], Any] | None = None,
    ) -> DataStream[R]: ...
    @overload
    def select(
        self,
        function: PatternSelectFunction[T, Any] | Callable[[dict[str, list[T]]], Any],
        output_type: TypeInformation | None,
        *,
        timeout_tag: OutputTag | None = None,
        on_timeout: PatternTimeoutFunction | Callable[[Match, int], Any] | None = None,
    ) -> DataStream[Any]: ...
    def select(
        self,
        function: PatternSelectFunction | Callable[[Match], Any],
        output_type: TypeInformation | None = None,
        *,
        timeout_tag: OutputTag | None = None,
        on_timeout: PatternTimeoutFunction | Callable[[Match, int], Any] | None = None,
    ) -> DataStream:
        """Emit one record for each match.

        For each partial match whose time runs out, `on_timeout` makes a record for `timeout_tag`.
        """
        select = as_function("select", function, PatternSelectFunction)
        timeouts = _timeouts("select", timeout_tag, on_timeout, PatternTimeoutFunction)
        selected = results.Selected(select.select, timeout_tag, timeouts)
        return self._finish("select", selected, output_type, select, timeouts)

    @overload
    def flat_select(
        self,
        function: PatternFlatSelectFunction[T, R]
        | Callable[[dict[str, list[T]]], Emitted[Loosely[R]]],
        output_type: None = None,
        *,
        timeout_tag: OutputTag | None = None,
        on_timeout: PatternFlatTimeoutFunction | Callable[[Match, int], Any] | None = None,
    ) -> DataStream[R]: ...
    @overload
    def flat_select(
        self,
        function: PatternFlatSelectFunction[T, Any] | Callable[[dict[str, list[T]]], Emitted[Any]],
        output_type: TypeInformation | None,
        *,
        timeout_tag: OutputTag | None = None,
        on_timeout: PatternFlatTimeoutFunction | Callable[[Match, int], Any] | None = None,
    ) -> DataStream[Any]: ...
    def flat_select(
        self,
        function: PatternFlatSelectFunction | Callable[[Match], Any],
        output_type: TypeInformation | None = None,
        *,
        timeout_tag: OutputTag | None = None,
        on_timeout: PatternFlatTimeoutFunction | Callable[[Match, int], Any] | None = None,
    ) -> DataStream:
        """Do as `select` does, but with functions that yield any number of records."""
        select = as_function("flat_select", function, PatternFlatSelectFunction)
        timeouts = _timeouts("flat_select", timeout_tag, on_timeout, PatternFlatTimeoutFunction)
        selected = results.FlatSelected(select.flat_select, timeout_tag, timeouts)
        return self._finish("flat_select", selected, output_type, select, timeouts)

    @overload
    def process(
        self, function: PatternProcessFunction[T, R], output_type: None = None
    ) -> DataStream[R]: ...
    @overload
    def process(
        self, function: PatternProcessFunction[T, Any], output_type: TypeInformation | None
    ) -> DataStream[Any]: ...
    def process(
        self, function: PatternProcessFunction, output_type: TypeInformation | None = None
    ) -> DataStream:
        """Emit what the function yields for each match, and for time-outs if it handles them."""
        process = as_function("process", function, PatternProcessFunction)
        return self._finish("process", results.Processed(process), output_type, process)

    def _finish(
        self,
        call: str,
        made: results.Results,
        output_type: TypeInformation | None,
        *functions: Function | None,
    ) -> DataStream:
        rules = self._pattern._rules(*filter(None, functions))
        matcher = self._matcher(rules, self._limit, made, self._late_tag)
        operator = ProcessOperator(matcher, "process_element")
        return self._stream._then(call, "Pattern", operator, output_type)


def _timeouts(call: str, tag: OutputTag | None, function: Any, kind: Any) -> Function | None:
    if (tag is None) != (function is None):
        raise TypeError(f"{call}() needs both timeout_tag and on_timeout, or neither")
    if tag is None:
        return None
    require_instance(call, tag, OutputTag)
    return as_function(call, function, kind)  # type: ignore[no-any-return]

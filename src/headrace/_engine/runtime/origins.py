"""Where a failed record came from. Records carry nothing for this, so it costs a job no speed.

In the source's own chain, the stack says which of its records was under way. Where it cannot, as
in native code or behind a shuffle, the input is read again, and put through the functions on the
way until one record gives the one that failed.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from types import FrameType
from typing import Any

from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.restoring import operator_contents
from headrace._engine.core.conversion import converter
from headrace._engine.core.functions import Function
from headrace._engine.core.places import Spot
from headrace._engine.core.sources import Source, Stamped
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.base import Operator
from headrace._engine.operators.loop import FILE_NAME
from headrace._engine.operators.mapping import (
    FilterOperator,
    FlatMapOperator,
    MapOperator,
    ProjectOperator,
)
from headrace._engine.operators.source import SPLITS_STATE, SourceOperator, SplitState
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.runtime.messages import Trail
from headrace._engine.runtime.source_task import SourceTask
from headrace._engine.runtime.split_assignment import SplitAssigner
from headrace._engine.runtime.task import Task
from headrace._engine.state.serializer import Serializer

_SEARCH_SECONDS = 2
_MAX_RESULTS = 100_000
"""Of one record, since a `flat_map` may never end."""

Step = Callable[[Any], Iterable[Any]]


def trail_of(frames: list[FrameType], operator: Operator, record: Any) -> Trail | None:
    """In the worker. `frames` are the failure's, from the outermost."""
    with suppress(Exception):  # a record need not pickle, and the report must go out
        context = operator.context
        source_id = place = spot = None
        if found := _spot_in(frames):
            reader, spot = found
            source_id, place = reader.context.operator_id, reader.source._place_of(spot)
            if spot.first == spot.last or spot.is_remainder or not reader.source._can_be_searched():
                return Trail(place)
        with suppress(Exception):
            pickled = context.job.serializer.dumps((record, spot and tuple(spot)))
            return Trail(place, context.operator_id, pickled, source_id)
        return Trail(place)
    return None


def _spot_in(frames: list[FrameType]) -> tuple[SourceOperator, Spot] | None:
    codes = [frame.f_code for frame in frames]
    is_from_event = any(code.co_name == "_forward" for code in codes)
    if SourceTask._read_split.__code__ not in codes or is_from_event:
        return None
    if Task._run_laps.__code__ not in codes:
        return None
    reading = frames[codes.index(SourceTask._read_split.__code__)].f_locals
    lap, loop = frames[codes.index(Task._run_laps.__code__) :][:2]
    split, start, stop = reading["split"], lap.f_locals["start"], lap.f_locals["stop"]
    values, places = split.batch.values, [start, stop - 1]
    if loop.f_code.co_filename == FILE_NAME and type(values) is list:
        places = [n for n in range(start, stop) if values[n] is loop.f_locals["value"]] or places
    positions = split.position_before_batch, split.position
    spot = Spot(split.name, *positions, len(values), places[0], places[-1], split.reader is None)
    return reading["self"].operators[0], spot


class Search:
    """For the supervisor, once the workers have stopped. `checkpoint` is the newest."""

    def __init__(
        self,
        plan: JobPlan,
        serializer: Serializer,
        checkpoint: Checkpoint | None,
        assigner: Callable[[str], SplitAssigner],
    ) -> None:
        self._plan = plan
        self._serializer = serializer
        self._checkpoint = checkpoint
        self._assigner = assigner
        self._ends = 0.0
        self._is_whole = True
        """Whether it has tried every record that could be the one."""

    def origin_of(self, trail: Trail) -> str | None:
        places: list[str | None] = []
        try:
            for place in islice(self._places(trail), 2):
                places.append(place)
        except Exception:  # the report must go out, whatever has become of the input
            self._is_whole = False
        if not places:
            return trail.place
        is_sure = self._is_whole and len(places) == 1
        return places[0] if is_sure else f"{places[0]}, or another record like it"

    def _places(self, trail: Trail) -> Iterator[str | None]:
        if trail.operator_id is None:
            return
        failed, hint = self._serializer.loads(trail.pickled)
        routes = list(self._routes_to(trail.operator_id))
        self._ends = time.monotonic() + _SEARCH_SECONDS
        for source_id, source, steps in routes:
            if trail.source_id in (None, source_id):
                with closing(source):
                    for record, spot in self._records(source_id, source, hint and Spot(*hint)):
                        self._check_time()
                        if self._leads_to(record, steps, failed):
                            yield source._place_of(spot)

    def _check_time(self) -> None:
        if time.monotonic() > self._ends:
            raise TimeoutError

    def _routes_to(self, operator_id: str) -> Iterator[tuple[str, Source, list[Step]]]:
        for edge in self._plan.edges:
            if edge.target != operator_id:
                continue
            upstream = self._plan.operators[edge.source]
            operator, output_type, _ = self._serializer.loads(upstream.pickled)
            convert = converter(output_type)
            last: list[Step] = [_mapping(convert)] if convert else []
            if edge.tag or upstream.keyed:
                self._is_whole = False
            elif isinstance(operator, SourceOperator) and operator.source._can_be_searched():
                yield edge.source, operator.source, last
            elif step := _step_of(operator):
                for source_id, source, steps in self._routes_to(edge.source):
                    yield source_id, source, [*steps, step, *last]
            else:
                self._is_whole = False

    def _records(
        self, source_id: str, source: Source, hint: Spot | None
    ) -> Iterator[tuple[Any, Spot]]:
        if hint:
            records = self._read(source, hint.split, hint.before)
            yield from islice(records, hint.first, hint.last + 1)
            return
        starts = self._assigner(source_id).start_positions
        saved: dict[str, SplitState] = {name: (name, at, [], False) for name, at in starts.items()}
        if self._checkpoint and (state := self._checkpoint.metadata.operators.get(source_id)):
            for contents in operator_contents(self._checkpoint, state, self._serializer):
                saved |= {split[0]: split for split in contents.get(SPLITS_STATE, ("", ()))[1]}
        for split, position, remainder, is_finished in saved.values():
            for index, held in enumerate(remainder):
                record = held[0] if source.provides_timestamps else held
                yield record, Spot(split, None, position, len(remainder), index, index, True)
            if not is_finished:
                yield from self._read(source, split, position)

    def _leads_to(self, record: Any, steps: list[Step], failed: Any) -> bool:
        try:
            records = [record]
            for step in steps:
                records = [*islice(chain.from_iterable(map(step, records)), _MAX_RESULTS)]
            if type(failed).__eq__ is object.__eq__:  # type: ignore[comparison-overlap]
                dumps = self._serializer.dumps
                return dumps(failed) in map(dumps, records)
            return failed in records
        except Exception:  # a record that fails earlier on is not the one that got through
            return False

    def _read(self, source: Source, split: str, position: Any) -> Iterator[tuple[Any, Spot]]:
        for read, after, *_ in source._read_again(split, position):
            self._check_time()
            records = read.records if isinstance(read, Stamped) else read
            for index, record in enumerate(records):
                yield record, Spot(split, position, after, len(records), index, index)
            position = after


def _mapping(function: Callable[[Any], Any]) -> Step:
    return lambda record: [function(record)]


def _step_of(operator: Operator) -> Step | None:
    """None unless calling it again can be seen to change nothing."""
    from headrace._engine.native.compiler.survey import survey

    if isinstance(operator, WatermarkAssigner):
        return lambda record: [record]
    if isinstance(operator, ProjectOperator):
        return _mapping(lambda record: tuple(record[index] for index in operator.indexes))
    if not isinstance(operator, (MapOperator, FilterOperator, FlatMapOperator)):
        return None
    [function] = operator.functions
    method = getattr(function, operator.methods[0])
    has_setup = type(function).open is not Function.open or operator.has_operator_state()
    if has_setup or survey([method]).effect:
        return None
    if isinstance(operator, FilterOperator):
        return lambda record: [record] if method(record) else []
    return _mapping(method) if isinstance(operator, MapOperator) else lambda r: method(r) or ()

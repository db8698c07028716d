"""Operators under a test's control."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from headrace._engine.core import options
from headrace._engine.core.arguments import describe, require_instance, require_int
from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.configuration import Configuration
from headrace._engine.core.elements import Watermark
from headrace._engine.core.errors import InvalidJobError, UnsupportedError
from headrace._engine.core.naming import public
from headrace._engine.core.process_functions import TimeDomain
from headrace._engine.core.sources import Reading, Source
from headrace._engine.core.stored_names import (
    EVENT_TIMERS,
    OPEN_WINDOWS,
    PROCESSING_TIMERS,
    WINDOW_CONTENTS,
)
from headrace._engine.core.watermarks import WatermarkStrategy
from headrace._engine.harness.manual_run import ManualClock, ManualRun
from headrace._engine.inspection.entries import Entry
from headrace._engine.operators.async_wait import AsyncOperator
from headrace._engine.operators.base import Output
from headrace._engine.plan.graph import with_ancestors
from headrace._engine.plan.planner import plan_job
from headrace.datastream import DataStream, StreamExecutionEnvironment
from headrace.savepoint import Savepoint

_BOOKKEEPING = EVENT_TIMERS, PROCESSING_TIMERS, OPEN_WINDOWS


class _Input(Source):
    """Stands in the graph for the test, which sends the records itself."""

    provides_timestamps = True

    def is_bounded(self) -> bool:
        return False

    def read(self, split: str, position: Any) -> Iterator[Reading]:
        return iter(())


@public("headrace.testing")
class Harness:
    """Runs operators in a test, one call at a time, with no process, thread or real clock.

    `build` takes a stream for each input, and returns a stream or a dict of streams.

    Examples:
        >>> with Harness(lambda sales: sales.key_by(lambda sale: sale[0]).sum(1)) as harness:
        ...     harness.send(("tea", 2))
        ...     harness.send(("tea", 1))
        ...     harness.take_output()
        [('tea', 2), ('tea', 3)]
    """

    def __init__(
        self,
        build: Callable[..., DataStream | Mapping[str, DataStream]],
        *,
        inputs: int = 1,
        restore: Savepoint | None = None,
        configuration: Configuration | None = None,
    ) -> None:
        if not callable(build):
            raise TypeError(
                "Harness() needs a function such as `lambda stream: stream.process(...)`, "
                f"not {describe(build)}"
            )
        if restore is not None:
            require_instance("Harness, to restore,", restore, Savepoint)
        env = StreamExecutionEnvironment.get_execution_environment(configuration).set_parallelism(1)
        env._settings[options.RUNTIME_MODE] = "streaming"
        env._settings[options.TIME_CHARACTERISTIC] = "event-time"
        streams = [
            env.from_source(_Input(), WatermarkStrategy.no_watermarks(), f"input {number}")
            for number in range(require_int("Harness", inputs, 1))
        ]
        built = build(*streams)
        results: Mapping[Any, DataStream] = built if isinstance(built, Mapping) else {None: built}
        for stream in results.values():
            if not isinstance(stream, DataStream):
                raise TypeError(
                    f"a harness's function must return a stream, not {describe(stream)}"
                )
        nodes = with_ancestors(env._nodes)
        if any(isinstance(node.operator, AsyncOperator) for node in nodes):
            raise UnsupportedError("a harness cannot run an async function: test it in a job")
        plan, self._serializer = plan_job("harness", nodes, env._settings)
        if len(plan.sources) != inputs:
            raise InvalidJobError("a harness runs no source: ask for more streams with inputs=N")

        self._inputs = list(plan.sources)
        self._clock = ManualClock(restore.timestamp if restore else 0)
        self._job = ManualRun(plan, self._serializer, self._clock)
        self._outputs: dict[str | None, list[Output]] = {name: [] for name in results}
        self._has_ended = False
        ids = dict(zip(nodes, plan.operators, strict=True))
        for name, stream in results.items():
            for origin in stream._origins:
                self._job.tap(ids[origin.node], origin.tag, self._outputs[name])
        try:
            self._job.open(restore._checkpoint if restore else None)
        except BaseException:
            self.close()
            raise

    def send(self, record: Any, timestamp: int | None = None, *, input: int = 0) -> None:
        """Pass one record, with an optional event time, into the input of this number."""
        if timestamp is not None:
            require_int("send", timestamp, MIN_TIMESTAMP)
        self._running().send(self._input("send", input), record, timestamp)

    def advance_watermark(self, timestamp: int, *, input: int | None = None) -> None:
        """Set the watermark of one input, or of all. The timers and windows up to it fire."""
        watermark = Watermark(require_int("advance_watermark", timestamp, MIN_TIMESTAMP))
        for source in self._inputs if input is None else [self._input("advance_watermark", input)]:
            self._running().send_event(source, watermark)

    def advance_clock(self, timestamp: int) -> None:
        """Set processing time, which starts at 0. Timers up to it fire, each at its own time."""
        self._running().advance_clock(require_int("advance_clock", timestamp, self._clock.time_ms))

    def end_input(self) -> None:
        """End the input as a bounded job does: event time ends, and the operators close."""
        self._running().end_input()
        self._has_ended = True

    def take_output(self, name: str | None = None, *, timestamps: bool = False) -> list[Any]:
        """Return the records that were emitted since the last call.

        `name` chooses one of several outputs. With `timestamps`, it returns `(record, timestamp)`
        pairs.
        """
        if name not in self._outputs:
            known = " or ".join(
                f"take_output({'' if n is None else repr(n)})" for n in self._outputs
            )
            raise InvalidJobError(f"the harness has no such output: call {known}")
        outputs = self._outputs[name].copy()
        self._outputs[name].clear()
        return outputs if timestamps else [record for record, _ in outputs]

    def state(self, key: Any) -> dict[str, Any]:
        """Return a copy of the key's states by name, without empty ones and those of windows."""
        entries = (each for each in self._entries(key) if each.state not in _BOOKKEEPING)
        return _unique((each.state, each.value) for each in entries if each.window is None)

    def windows(self, key: Any) -> dict[Any, Any]:
        """Return a copy of the records or the accumulator in each of the key's windows."""
        entries = (each for each in self._entries(key) if each.state == WINDOW_CONTENTS)
        return _unique((each.window, each.value) for each in entries)

    def timers(self, key: Any, domain: TimeDomain = TimeDomain.EVENT_TIME) -> list[int]:
        """Return the times of the key's timers that have not fired yet, in order."""
        is_event_time = require_instance("timers", domain, TimeDomain) is TimeDomain.EVENT_TIME
        name = EVENT_TIMERS if is_event_time else PROCESSING_TIMERS
        return sorted(each.value for each in self._entries(key) if each.state == name)

    def snapshot(self) -> Savepoint:
        """Take a checkpoint, in memory, for `Harness(build, restore=...)`."""
        return Savepoint._of(self._job.checkpoint(), self._serializer)

    def close(self) -> None:
        """Close the functions without ending the input, as a failure would."""
        self._has_ended = True
        self._job.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _running(self) -> ManualRun:
        if self._has_ended:
            raise InvalidJobError("the harness has ended, and takes no more input")
        return self._job

    def _input(self, call: str, number: int) -> str:
        return self._inputs[
            require_int(f"{call}, for its input,", number, 0, len(self._inputs) - 1)
        ]

    def _entries(self, key: Any) -> Iterator[Entry]:
        return (entry for entry in self._job.keyed_state() if entry.key == key)


def _unique(pairs: Iterator[tuple[Any, Any]]) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for name, value in pairs:
        if name in found:
            raise InvalidJobError(
                f"several operators have {name!r} for this key: use snapshot().lookup()"
            )
        found[name] = value
    return found

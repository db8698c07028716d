"""Several sources, read one after another."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.following import SplitWatcher
from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.parsing import Packed, Parsers
from headrace._engine.core.reruns import InputPart
from headrace._engine.core.sources import Reading, Source, SourceReaderContext, Stamped
from headrace._engine.core.typeinfo import TypeInformation

__all__ = ["HybridSource", "HybridSourceBuilder"]


class _Phase(Source):
    """One of the sources, with its number in front of its splits' names."""

    def __init__(self, number: int, source: Source) -> None:
        self.source = source
        self.prefix = f"{number}/"
        self.splits_in_time_order = source.splits_in_time_order

    @property
    def reader_context(self) -> SourceReaderContext:
        return self.source.reader_context

    @reader_context.setter
    def reader_context(self, context: SourceReaderContext) -> None:
        self.source.reader_context = context

    def own(self, positions: Mapping[str, Any]) -> dict[str, Any]:
        """This phase's entries, by the names that its source gave them."""
        prefix = self.prefix
        return {k.removeprefix(prefix): v for k, v in positions.items() if k.startswith(prefix)}

    def list_splits(self, parallelism: int) -> dict[str, int]:
        listed = self.source.list_splits(parallelism)
        if not isinstance(listed, Mapping):
            listed = dict.fromkeys([listed] if isinstance(listed, str) else listed, 1)
        return {self.prefix + name: size for name, size in listed.items()}

    def get_start_positions(self, splits: list[str], is_first_listing: bool) -> dict[str, Any]:
        names = [*self.own(dict.fromkeys(splits))]
        positions = self.source.get_start_positions(names, is_first_listing)
        return {self.prefix + name: position for name, position in positions.items()}

    def get_resume_positions(
        self, positions: Mapping[str, Any], finished: frozenset[str], added: list[str]
    ) -> dict[str, Any]:
        ended, names = (self.own(dict.fromkeys(each)) for each in (finished, added))
        given = self.source.get_resume_positions(self.own(positions), frozenset(ended), [*names])
        return {self.prefix + name: position for name, position in given.items()}

    def can_grow(self) -> bool:
        return self.source.can_grow()

    def check_resume(self, positions: Mapping[str, Any], finished: frozenset[str]) -> None:
        self.source.check_resume(self.own(positions), frozenset(self.own(dict.fromkeys(finished))))

    def watch_splits(
        self, prefix: str, positions: Mapping[str, Any], finished: frozenset[str]
    ) -> SplitWatcher | None:
        return self.source.watch_splits(prefix + self.prefix, positions, finished)

    def is_bounded(self) -> bool:
        return self.source.is_bounded()

    def get_discovery_interval(self) -> int | None:
        return self.source.get_discovery_interval()

    def read(self, split: str, position: Any) -> Iterator[Reading]:
        return self.source.read(split.removeprefix(self.prefix), position)


class HybridSource(Source):
    """Reads several sources one after another, such as old files and then a Kafka topic.

    Each source starts when every split of the one before it has ended, in all subtasks.
    """

    def __init__(self, _sources: Iterable[Source]) -> None:
        self._phases = [_Phase(n, copy.copy(source)) for n, source in enumerate(_sources)]
        self._sources = [phase.source for phase in self._phases]
        self._current = self._phases[0]
        self._opened: list[_Phase] = []
        self.provides_timestamps = any(each.provides_timestamps for each in self._sources)
        self.splits_in_time_order = all(each.splits_in_time_order for each in self._sources)
        self.emits_fresh_records = all(each.emits_fresh_records for each in self._sources)

    @staticmethod
    def builder(first_source: Source) -> "HybridSourceBuilder":
        """Return a builder that starts with this source."""
        return HybridSourceBuilder().add_source(require_instance("builder", first_source, Source))

    def get_phases(self) -> Sequence[Source]:
        return self._phases

    def is_bounded(self) -> bool:
        return self._sources[-1].is_bounded()

    def ends_with_its_splits(self) -> bool:
        return self._sources[-1].ends_with_its_splits()

    def can_replay(self) -> bool:
        return all(source.can_replay() for source in self._sources)

    def get_produced_type(self) -> TypeInformation | None:
        first, *others = (source.get_produced_type() for source in self._sources)
        return first if all(repr(each) == repr(first) for each in others) else None

    def get_location(self) -> str:
        return ", then ".join(each.get_location() or "a source" for each in self._sources)

    def reads_split(self, split: str, position: Any) -> bool | None:
        phase = next((each for each in self._phases if split.startswith(each.prefix)), None)
        return (
            phase.source.reads_split(split.removeprefix(phase.prefix), position) if phase else None
        )

    def get_start_settings(self) -> dict[str, str]:
        return {k: v for each in self._sources for k, v in each.get_start_settings().items()}

    def get_input_parts(self, positions: Mapping[str, Any] | None) -> list[InputPart] | None:
        """Return the parts of all sources, including those whose turn has not come yet."""
        found = [copy.copy(source).get_input_parts(None) for source in self._sources]
        return None if None in found else [part for parts in found for part in parts or ()]

    def describe_origin(self, split: str, number: int | None) -> str | None:
        phase = next(each for each in self._phases if split.startswith(each.prefix))
        return phase.source.describe_origin(split.removeprefix(phase.prefix), number)

    # In a subtask, which opens a source when it gets the first split of it.

    def use_parsers(self, parsers: Parsers | None) -> None:
        for source in self._sources:
            source.use_parsers(parsers)

    def open(self, runtime_context: RuntimeContext) -> None:
        self._runtime_context = runtime_context

    def add_splits(self, positions: Mapping[str, Any]) -> None:
        phase = self._current = next(each for each in self._phases if each.own(positions))
        self.skips_bad_records = phase.source.skips_bad_records
        if phase not in self._opened:
            self._opened.append(phase)
            phase.source.reader_context = self.reader_context._replace(
                wake=lambda name: self.wake(None if name is None else phase.prefix + name),
                is_catching_up=self.reader_context.is_catching_up and phase is self._phases[-1],
            )
            phase.source.open(self._runtime_context)
        phase.source.add_splits(phase.own(positions))

    def read(self, split: str, position: Any) -> Iterator[Reading]:
        readings = self._current.read(split, position)
        if self.provides_timestamps and not self._current.source.provides_timestamps:
            return _without_timestamps(readings)
        return readings

    def has_finite_splits(self) -> bool:
        return self._current.source.has_finite_splits()

    def get_poll_interval(self) -> int:
        return self._current.source.get_poll_interval()

    def has_backlog(self, split: str) -> bool:
        return self._current.source.has_backlog(split.removeprefix(self._current.prefix))

    def pause(self, split: str) -> None:
        self._current.source.pause(split.removeprefix(self._current.prefix))

    def resume(self, split: str) -> None:
        self._current.source.resume(split.removeprefix(self._current.prefix))

    def notify_checkpoint_complete(self, checkpoint_id: int, positions: Mapping[str, Any]) -> None:
        for phase in self._opened:
            if (own := phase.own(positions)) or phase is self._current:
                phase.source.notify_checkpoint_complete(checkpoint_id, own)

    def close(self) -> None:
        with ExitStack() as stack:  # one that raises does not keep the others open
            for phase in self._opened:
                stack.callback(phase.source.close)


def _without_timestamps(readings: Iterator[Any]) -> Iterator[Any]:
    with ExitStack() as stack:
        if close := getattr(readings, "close", None):
            stack.callback(close)
        for reading in readings:
            match reading:
                case tuple([list() | Packed() as records, *rest]):
                    yield Stamped(records, None), *rest
                case _:
                    yield reading  # for the engine to refuse


class HybridSourceBuilder:
    """Collects the sources of a `HybridSource`, in the order in which they are read."""

    def __init__(self) -> None:
        self._sources: list[Source] = []

    def add_source(self, source: Source) -> Self:
        """Read this source after those so far, which must be bounded."""
        require_instance("add_source", source, Source)
        if self._sources and not self._sources[-1].is_bounded():
            raise InvalidJobError(
                f"add_source() cannot follow an unbounded {type(self._sources[-1]).__name__}: "
                "only the last source of a HybridSource may be endless"
            )
        self._sources += source._sources if isinstance(source, HybridSource) else [source]
        return self

    def build(self) -> HybridSource:
        """Return the source, to pass to `env.from_source`."""
        return HybridSource(self._sources)

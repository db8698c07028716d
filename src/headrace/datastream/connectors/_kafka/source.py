"""The Kafka source. Each partition is a split."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from operator import methodcaller
from typing import TYPE_CHECKING

from headrace._engine.core.errors import InvalidJobError, RestoreError
from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.generics import T_co
from headrace._engine.core.log import log
from headrace._engine.core.naming import public
from headrace._engine.core.parsing import Parsers
from headrace._engine.core.reruns import InputPart, InputRange
from headrace._engine.core.sources import Reading, Source
from headrace._engine.core.typeinfo import TypeInformation
from headrace.datastream.connectors._kafka.cluster import Cluster
from headrace.datastream.connectors._kafka.decoding import Decoder, is_bundled
from headrace.datastream.connectors._kafka.fetching import Feed, Fetcher
from headrace.datastream.connectors._kafka.offsets import (
    BEGINNING,
    KafkaOffsetResetStrategy,
    KafkaOffsetsInitializer,
    Offsets,
    Partition,
    Position,
)
from headrace.datastream.connectors._kafka.properties import Properties, choice, whole_number
from headrace.datastream.connectors._kafka.records import PUBLIC, KafkaRecordDeserializationSchema
from headrace.datastream.connectors._kafka.subscription import Subscription
from headrace.datastream.connectors._kafka.topic_ids import START_ANEW, require_same_topic

if TYPE_CHECKING:
    from headrace.datastream.connectors._kafka.source_builder import KafkaSourceBuilder

# Other sources' listings and a restart wait meanwhile, so a later listing is soon given up.
_RELISTING_SECONDS = 2


@public(PUBLIC)
class KafkaSource(Source[T_co]):
    """Reads records from Kafka. Make one with `KafkaSource.builder()`."""

    provides_timestamps = True

    _fetcher: Fetcher | None = None
    _parsers: Parsers | None = None

    def __init__(
        self,
        properties: Properties,
        subscription: Subscription,
        schema: KafkaRecordDeserializationSchema,
        start: KafkaOffsetsInitializer,
        stop: KafkaOffsetsInitializer | None,
    ) -> None:
        self._cluster = Cluster(properties)
        self._subscription = subscription
        self._schema = schema
        self.emits_fresh_records = is_bundled(schema)
        self._start, self._stop = start, stop
        self._client_id = properties.get("client.id.prefix") or properties.get("client.id")
        self._discovery_ms = whole_number(properties, "partition.discovery.interval.ms", 10_000)
        self._batch_size = max(min(whole_number(properties, "max.poll.records", 2000), 100_000), 1)
        self._reset = choice(properties, "auto.offset.reset", "none", "earliest", "latest")
        self._has_group = "group.id" in properties
        commits = choice(properties, "commit.offsets.on.checkpoint", "true", "false")
        self._commits_on_checkpoints = commits == "true"
        self._auto_commits = choice(properties, "enable.auto.commit", "false", "true") == "true"
        self._auto_commit_ms = whole_number(properties, "auto.commit.interval.ms", 5000)
        self._listing: dict[Partition, str] | None = None

    @staticmethod
    def builder() -> "KafkaSourceBuilder":
        """Return a builder, which needs the bootstrap servers, the topics and a deserializer."""
        from headrace.datastream.connectors._kafka.source_builder import KafkaSourceBuilder

        return KafkaSourceBuilder()

    def is_bounded(self) -> bool:
        return self._stop is not None

    def ends_with_its_splits(self) -> bool:
        return self._fixed_stop is not None

    def has_finite_splits(self) -> bool:
        """Return False, because one consumer fetches all partitions, even those that end."""
        return False

    def get_discovery_interval(self) -> int | None:
        return self._discovery_ms if self._discovery_ms > 0 else None

    def get_produced_type(self) -> TypeInformation | None:
        return self._schema.get_produced_type()

    def get_location(self) -> str | None:
        return str(self._subscription)

    # In the script's process

    def list_splits(self, parallelism: int) -> Iterable[str]:
        return [partition.split for partition in self._list()]

    def _list(self) -> dict[Partition, str]:
        seconds = self._cluster.patience if self._listing is None else _RELISTING_SECONDS
        try:
            listing = self._subscription.list(self._cluster, seconds)
        except ConnectionError as error:
            if self._listing is None:
                raise InvalidJobError(str(error)) from None
            return self._listing  # the readers wait for the cluster too
        if self._listing is None and not listing:
            log.warning("%s has none of %s", self._cluster.name, self._subscription)
        self._listing = listing
        return listing

    @property
    def _fixed_stop(self) -> KafkaOffsetsInitializer | None:
        """The stop that positions hold. A catch-up run finds its ends anew, and saves none."""
        return None if self.reader_context.is_catching_up else self._stop

    def get_start_positions(self, splits: list[str], is_first_listing: bool) -> dict[str, Position]:
        # All that a later partition holds came after the job's start.
        start = self._start if is_first_listing else None
        return self._positions([*map(Partition.of_split, splits)], start, self._fixed_stop)

    def _positions(
        self,
        partitions: list[Partition],
        start: KafkaOffsetsInitializer | None,
        stop: KafkaOffsetsInitializer | None,
    ) -> dict[str, Position]:
        assert self._listing is not None
        starts = dict.fromkeys(partitions, BEGINNING)
        stops: dict[Partition, int] = {}
        if partitions and (start or stop):
            offsets = Offsets(self._cluster, partitions)
            starts = offsets.starts(start) if start else starts
            stops = offsets.stops(stop) if stop else stops
        return {p.split: (starts[p], stops.get(p), self._listing[p]) for p in partitions}

    def reads_split(self, split: str, position: Position | None) -> bool:
        is_partition = split.rpartition("-")[2].isdecimal()
        return is_partition and self._subscription.has(Partition.of_split(split))

    def get_start_settings(self) -> dict[str, str]:
        settings = {"starting offsets": self._start, "stopping offsets": self._fixed_stop}
        return {name: str(each) for name, each in settings.items() if each}

    def check_resume(self, positions: Mapping[str, Position], finished: frozenset[str]) -> None:
        listing = self._list()
        for split, (_, _, topic_id) in positions.items():
            partition = Partition.of_split(split)
            require_same_topic(partition.topic, topic_id, listing.get(partition, topic_id))
        if finished and not self._fixed_stop:
            raise RestoreError(
                f"the source of {self._subscription} was bounded when the checkpoint was taken, "
                f"and has kept no offset for {Partition.of_split(min(finished))}, which it had "
                "read to its end. Let that run finish with set_bounded() and without --catch-up, "
                "or run once with --drop-state and the source's uid or name, to read all again"
            )

    def get_resume_positions(
        self, positions: Mapping[str, Position], finished: frozenset[str], added: list[str]
    ) -> dict[str, Position]:
        """Give a source that has become bounded its stops, and an added topic its starts."""
        stop, listing = self._fixed_stop, self._listing or {}
        changed = [s for s, at in positions.items() if (at[1] is None) != (stop is None)]
        listed = [each for each in map(Partition.of_split, changed) if each in listing]
        stops = {split: at[1] for split, at in self._positions(listed, None, stop).items()}
        given = {
            s: (positions[s][0], stops.get(s, 0) if stop else None, positions[s][2])
            for s in changed
        }
        # A new partition of an old topic, or a new match of a pattern, may be younger than the job.
        old = {Partition.of_split(split).topic for split in (*positions, *finished)}
        start = self._start
        new = [
            each
            for each in map(Partition.of_split, added)
            if each in start._given or not (each.topic in old or self._subscription.pattern)
        ]
        if start._otherwise is KafkaOffsetResetStrategy.NONE:  # no group has read a new topic
            start = replace(start, _otherwise=KafkaOffsetResetStrategy.EARLIEST)
        return given | self._positions(new, start, stop)

    def get_input_parts(self, positions: Mapping[str, Position | None] | None) -> list[InputPart]:
        if positions is None:
            positions = self._positions([*self._list()], self._start, self._stop)
        known = {Partition.of_split(split): at for split, at in positions.items() if at}
        earliest = KafkaOffsetsInitializer.earliest()
        listed = [partition for partition in known if partition in (self._listing or ())]
        oldest = Offsets(self._cluster, listed).stops(earliest) if listed else {}
        parts: list[InputPart] = []
        for partition, (offset, stop, topic_id) in known.items():
            start = oldest.get(partition, 0) if offset == BEGINNING else offset
            if stop is not None and start < stop:
                key, name = f"kafka {topic_id} {partition.split}", f"messages of {partition}"
                parts.append(InputRange(key, name, start, stop, offset == BEGINNING))
        return parts

    # In a subtask

    def open(self, runtime_context: RuntimeContext) -> None:
        self._subtask = runtime_context.get_index_of_this_subtask()
        self._feeds: dict[str, Feed] = {}
        self._ends: dict[str, int] = {}
        """In a catch-up run, the offset that each partition had reached at its start."""
        self._decoder = Decoder(self._schema)
        self._schema.open()

    def use_parsers(self, parsers: Parsers | None) -> None:
        self._parsers = parsers  # in a HybridSource, this may come before `open`

    def _connect(self) -> Fetcher:
        """A subtask without partitions has no consumer."""
        if self._fetcher is None:
            name = self._client_id or self._cluster.config.get("group.id", "headrace")
            overrides = {"client.id": f"{name}-{self._subtask}"}
            self._fetcher = Fetcher(
                self._cluster, overrides, self._batch_size, self._reset, self.wake
            )
        return self._fetcher

    def add_splits(self, positions: Mapping[str, Position]) -> None:
        if self.reader_context.is_catching_up:
            offsets = Offsets(self._cluster, [*map(Partition.of_split, positions)])
            ends = offsets.readable_ends()
            stops = offsets.stops(self._stop) if self._stop else ends
            self._ends |= {each.split: min(end, stops[each]) for each, end in ends.items()}
        for split, (offset, _, topic_id) in positions.items():
            self._feeds[split] = self._connect().add(Partition.of_split(split), offset, topic_id)

    def has_backlog(self, split: str) -> bool:
        if split not in self._feeds:
            return False
        return split in self._ends or self._connect().has_backlog(self._feeds[split])

    def read(self, split: str, position: Position) -> Iterator[Reading]:
        fetcher, feed = self._connect(), self._feeds[split]
        offset, stop, topic_id = position
        last = self._ends.get(split, stop)
        end = math.inf if last is None else last
        offset_of = methodcaller("offset")
        while offset < end:
            if self._parsers and is_bundled(self._schema):
                fetcher.read_natively()
            messages = fetcher.take(feed)
            after = messages[-1].offset() + 1 if feed.runs else feed.fetched
            if after > end:
                del messages[bisect_left(messages, end, key=offset_of) :]
            offset = after if last is None else min(after, last)
            if messages:
                records, bad_records = self._decoder.decode(messages, self._parsers)
                yield records, (offset, stop, topic_id), bad_records
            elif last is not None and fetcher.topic_watch.is_deleted(feed.partition.topic):
                raise RestoreError(
                    f"the topic {feed.partition.topic!r} was deleted before the source had read "
                    f"it to its stopping offsets. {START_ANEW}"
                )
            else:
                yield [], (offset, stop, topic_id)
        fetcher.remove(self._feeds.pop(split))
        while split in self._ends:  # it has caught up, but not ended
            yield [], (offset, stop, topic_id)

    def describe_origin(self, split: str, number: int | None) -> str:
        partition = Partition.of_split(split)
        return str(partition) if number is None else f"{partition}, offset {number}"

    def notify_checkpoint_complete(
        self, checkpoint_id: int, positions: Mapping[str, Position]
    ) -> None:
        commits = self._commits_on_checkpoints or self._auto_commits
        if commits and self._has_group and positions:
            offsets = {Partition.of_split(split): at[0] for split, at in positions.items()}
            self._connect().commit(offsets)

    def get_commit_interval(self) -> int | None:
        return max(self._auto_commit_ms, 1) if self._auto_commits and self._has_group else None

    def close(self) -> None:
        if self._fetcher:
            self._fetcher.close()

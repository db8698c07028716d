"""The sending side of an edge: dealing records out to channels, under the receivers' credit.

A channel may have `window` records that its receiver has not yet processed. The task stops when
one is full, but what it has already made is always sent, so a barrier never waits at the sender.
"""

import itertools
import random
import struct
from array import array
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from headrace._engine.core.arguments import describe
from headrace._engine.core.elements import Batch, Event, SplitFinished, SplitsAdded
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.functions import KeySelector, Partitioner
from headrace._engine.core.parsing import Encoded
from headrace._engine.operators.base import Operator
from headrace._engine.operators.loop import Loop, Record
from headrace._engine.plan.graph import Partitioning
from headrace._engine.plan.job_plan import EdgePlan, OperatorPlan
from headrace._engine.state.key_groups import SLOTS, groups_by_slot, owner_of, routing_slot
from headrace._engine.state.serializer import Serializer, find_unpicklable

FIRST_WINDOW = 4
_EDGE_BYTES = 16 << 20
_MIN_CHANNEL_BYTES = 1 << 20
_BATCHES_PER_SAMPLE = 8


@dataclass(slots=True)
class PickledBatch(Encoded):
    columns: bytes
    origins: bytes
    """As 64-bit words, which the receiver need not make objects of."""

    def decoded(self, loads: Callable[[bytes], Any]) -> Batch:
        values, timestamps, keys = loads(self.columns)
        return Batch(values, timestamps, keys, origins=array("q", self.origins))


@dataclass(slots=True)
class Credit:
    processed: int
    window: int


class OutputChannel:
    """`lane` collects each record's value, its timestamp and key if it has any, and its origin."""

    def __init__(self, deliver: Callable[[Any], None], is_local: bool) -> None:
        self.deliver = deliver
        self.is_local = is_local
        self.lane: list[Any] = []
        self.in_flight = 0
        self.window = self.limit = self._records_that_fit = FIRST_WINDOW

    def on_credit(self, credit: Credit) -> None:
        self.in_flight -= credit.processed
        self.window = credit.window
        self.limit = min(self.window, self._records_that_fit)

    def fit(self, records: int) -> None:
        self._records_that_fit = max(records, 1)
        self.limit = min(self.window, self._records_that_fit)


class EdgeOutlet:
    def __init__(
        self,
        edge: EdgePlan,
        sender: Operator,
        target: OperatorPlan,
        channels: list[OutputChannel],
        serializer: Serializer,
    ) -> None:
        self.channels = channels
        self.split: str | None = None
        self.flush_packed: Callable[[], None] = lambda: None
        """Sends what the native tier holds, which is older than what the lanes do."""
        self.edge = edge
        self.sender = sender
        self.target = target
        self._serializer = serializer
        self._stride = 2 + edge.timed + edge.ships_keys
        self._channel_bytes = max(_EDGE_BYTES // len(channels), _MIN_CHANNEL_BYTES)
        self._local_batches = itertools.count()
        self.key_selector: KeySelector
        self._partitioner: Partitioner
        self.key_selector, self._partitioner = serializer.loads(edge.pickled)

    def open(self) -> None:
        for function in filter(None, (self.key_selector, self._partitioner)):
            self.sender.open_function(function)

    def room(self) -> int:
        """How many more records the fullest channel takes."""
        stride = self._stride
        return min(
            [each.limit - each.in_flight - len(each.lane) // stride for each in self.channels]
        )

    def write(self, loop: Loop, record: Record) -> None:
        record = loop.owned(record)
        lanes = [channel.lane for channel in self.channels]
        lane = loop.variable("lane")
        with loop.site(self.sender, record.value):
            if self.edge.partitioning is Partitioning.BROADCAST:
                with loop.block(f"for {lane} in {loop.bind(lanes, 'lanes')}"):
                    self._write_append(loop, lane, record)
            else:
                if self.key_selector:
                    record = record._replace(key=self._write_key(loop, record))
                loop.line(f"{lane} = {self._choose_lane(loop, lanes, record.key)}")
                self._write_append(loop, lane, record)

    def _write_key(self, loop: Loop, record: Record) -> str:
        select = self.key_selector.get_key
        # Routing refuses a bad key by itself, but a key that travels must be a copy too.
        if not self.edge.ships_keys:
            return loop.call(select, record.value)
        key = loop.call(select, record.value)
        loop.check_key(key)
        return key

    def _write_append(self, loop: Loop, lane: str, record: Record) -> None:
        loop.line(f"{lane}.append({record.value})")
        if self.edge.timed:
            loop.line(f"{lane}.append({record.timestamp})")
        if self.edge.ships_keys:
            loop.line(f"{lane}.append({record.key})")
        loop.line(f"{lane}.append({loop.frequent_origin()})")

    def _choose_lane(self, loop: Loop, lanes: list[list[Any]], key: str | None) -> str:
        partitioning, context = self.edge.partitioning, self.sender.context
        if partitioning is Partitioning.CUSTOM:
            return f"{loop.bind(self._custom_lane, 'choose')}({key})"
        if len(lanes) == 1 or partitioning is Partitioning.GLOBAL:
            return loop.bind(lanes[0], "lane")
        if partitioning is Partitioning.HASH:
            groups = self.target.key_groups
            by_group = [lanes[owner_of(group, len(lanes), groups)] for group in range(groups)]
            by_slot = loop.bind([by_group[group] for group in groups_by_slot(groups)], "lanes")
            slot_of = loop.bind(routing_slot, "slot_of")
            slot = f"{key} % {SLOTS} if type({key}) is int else {slot_of}({key})"
            return f"{by_slot}[{slot}]"
        if partitioning is Partitioning.SHUFFLE:
            seed = f"{context.job.attempt} {self.edge.number} {context.subtask}"
            return f"{loop.bind(random.Random(seed).choice, 'choose')}({loop.bind(lanes)})"
        first = context.subtask % len(lanes)
        return f"next({loop.bind(itertools.cycle(lanes[first:] + lanes[:first]), 'turns')})"

    def _custom_lane(self, key: Any) -> list[Any]:
        index = self._partitioner.partition(key, len(self.channels))
        if not hasattr(index, "__index__") or not 0 <= index < len(self.channels):
            raise BadRecordError(
                f"the partitioner must return a subtask from 0 to {len(self.channels) - 1}, "
                f"not {describe(index)}"
            )
        return self.channels[index].lane

    def flush(self) -> None:
        self.flush_packed()
        for channel in self.channels:
            if lane := channel.lane:
                columns = [lane[first :: self._stride] for first in range(self._stride)]
                lane.clear()
                timestamps = columns[1] if self.edge.timed else None
                keys = columns[-2] if self.edge.ships_keys else None
                self._send(channel, Batch(columns[0], timestamps, keys, self.split, columns[-1]))

    def _send(self, channel: OutputChannel, batch: Batch) -> None:
        values = batch.values
        channel.in_flight += len(values)
        if channel.is_local:
            if next(self._local_batches) % _BATCHES_PER_SAMPLE == 0:
                with suppress(Exception):  # a record that stays in this process need not pickle
                    channel.fit(self._channel_bytes // len(self._serializer.dumps(values[-1])))
            channel.deliver(batch)
            return
        try:
            pickled = self._serializer.dumps((values, batch.timestamps, batch.keys))
        except Exception as error:
            path, culprit = find_unpicklable(values, "the batch")
            where = "" if path.startswith("the batch") else f" in {path}"
            raise BadRecordError(
                f"a record of {self.sender.context.name!r} holds a {type(culprit).__name__}"
                f"{where}, which cannot be pickled for another worker: {error}"
            ) from None
        origins = struct.pack(f"{len(values)}q", *batch.origins or ())
        channel.fit(self._channel_bytes * len(values) // (len(pickled) + len(origins)))
        channel.deliver(PickledBatch(pickled, origins))

    def send_packed(
        self, channel: OutputChannel, batch: Batch | Encoded, records: int, size: int
    ) -> None:
        """For the native tier, which has already counted them as in flight."""
        if isinstance(batch, Batch):
            batch.split = self.split
        channel.fit(self._channel_bytes * records // size)
        channel.deliver(batch)

    def send_event(self, event: Event) -> None:
        about_splits = isinstance(event, (SplitsAdded, SplitFinished))
        if self.edge.partitioning is Partitioning.FORWARD or not about_splits:
            self.flush()
            for channel in self.channels:
                channel.deliver(event)

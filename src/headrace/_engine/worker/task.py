"""One subtask of one chain, as the worker's thread takes turns with it.

A step lasts a few milliseconds. Records go through the chain in mini-batches, short enough that the
task can turn to a barrier, a timer or a full channel soon. Work is a generator: one that is
suspended in the middle of a record is resumed before anything else happens in this task.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

from headrace._engine.checkpoint.writing import OperatorSnapshot
from headrace._engine.core import options
from headrace._engine.core.elements import Barrier, Batch, Purpose
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.chain import Chain, Link
from headrace._engine.operators.context import JobContext
from headrace._engine.protocol.messages import Abort, Complete, Ended, TaskId
from headrace._engine.worker.meter import Meter
from headrace._engine.worker.outlet import EdgeOutlet
from headrace._engine.worker.tiering import Tiering

STEP_SECONDS = 0.004
_STORAGE_WEIGHT = 0.02
"""Misses are fetched together, so a mini-batch may wait for RocksDB fifty times as long."""
_MINI_BATCH_SECONDS = STEP_SECONDS / 2

Work = Iterator[None]


@dataclass
class TaskParts:
    """`links` has the chain's operators, each behind its input."""

    task_id: TaskId
    links: list[Link]
    outlets: list[EdgeOutlet]
    job: JobContext
    write_snapshot: Callable[[TaskId, Barrier, list[OperatorSnapshot]], None]


class Task:
    def __init__(self, parts: TaskParts) -> None:
        self.parts = parts
        self.operators = [link.operator for link in parts.links]
        self.mail: deque[Any] = deque()
        self.has_committed_all = False
        self._chain = Chain(parts.links[0])
        self.tiering = Tiering(parts.links, parts.job)
        self._outlets = parts.outlets
        self._now = parts.job.clock.monotonic
        self.meter = Meter(parts.links, self._now())
        self._bundle_size = parts.job.settings[options.BUNDLE_SIZE]
        self._work: Work | None = None
        self._is_resumed = False
        """A turn that outlasts its step ends at the next chance, or mail might wait for ever."""
        self._mini_batch = 1
        self._assigners = [each for each in self.operators if isinstance(each, WatermarkAssigner)]
        self._step_ends = 0.0
        self._allowance = 0
        self._split: str | None = None
        self._stopped_by: int | None = None
        self._has_ended = False

    def open(self) -> None:
        for link in reversed(self.parts.links):
            link.operator.initialize_state()
            link.operator.open()
            link.watch.confirm_states(link.operator)
            for selector in link.key_selectors.values():
                link.operator.open_function(selector)
        for outlet in self._outlets:
            outlet.open()
        if behind := [link for link in self.parts.links if link.operator.has_keys_behind]:
            self._work = self._catch_up(behind)

    def _catch_up(self, links: list[Link]) -> Work:
        for link in links:
            yield from self._chain.emit(link, link.operator.catch_up())
        self._worked = True

    def step(self) -> bool:
        """Do a few milliseconds of work, and say whether there was any."""
        began, used = self._now(), time.thread_time()
        self._step_ends = began + STEP_SECONDS
        self._allowance = self._bundle_size
        self._is_resumed = self._work is not None
        if self._work is None:
            self._work = self._turn()
        elif self._room() <= 0:
            self.meter.on_pause(began, True)
            return False
        self._worked = False
        for _ in self._work:
            self._worked = True
            if self._room() <= 0 or self._now() >= self._step_ends:
                break
        else:
            self._work = None
        if self._worked:
            self._end_step()
            ended, records = self._now(), self._bundle_size - self._allowance
            self.tiering.count(records, ended - began, time.thread_time() - used)
            self.meter.on_step(began, ended, records, self._room() <= 0)
            for assigner in self._assigners:
                assigner.count(records)
        else:
            self.meter.on_pause(began, self._room() <= 0)
        if not self._has_ended and not self._work and all(op.closed for op in self.operators):
            self._has_ended = True
            self.parts.job.report(Ended(self.parts.task_id))
        return self._worked

    def wakes_at(self) -> float:
        """When there will be work even if no message comes."""
        if self._stopped_by or self._room() <= 0:
            return math.inf
        return min(map(self._chain.due_at, self.parts.links))

    def _turn(self) -> Work:
        while self.mail:
            yield from self._open_mail(self.mail.popleft())
            self._worked = True
        if self._stopped_by or self._room() <= 0:
            return
        for link in self.parts.links:
            if self._chain.due_at(link) <= self._now():
                yield from self._chain.on_due(link)
                self._worked = True
        yield from self._read_input()

    def _read_input(self) -> Work:
        """Process input until `_must_pause`, and set `_worked` if there was any."""
        raise NotImplementedError

    def _open_mail(self, message: Any) -> Work:
        if isinstance(message, Complete):
            for operator in self.operators:
                operator.notify_complete(message.checkpoint_id)
            self.has_committed_all = message.is_last
        elif isinstance(message, Abort):
            if self._stopped_by == message.checkpoint_id:
                self._stopped_by = None
            for operator in self.operators:
                operator.notify_aborted(message.checkpoint_id)
        yield from ()

    def _room(self) -> float:
        return min([outlet.room() for outlet in self._outlets]) if self._outlets else math.inf

    def _must_pause(self) -> bool:
        return bool(
            self._allowance <= 0
            or self._is_resumed
            or self._stopped_by
            or self._now() >= self._step_ends
            or self._room() <= 0
        )

    def _enter_split(self, split: str | None) -> None:
        if split != self._split:
            self._split = split
            for outlet in self._outlets:
                outlet.flush()
                outlet.split = split
            for operator in self.operators:
                operator.enter_split(split)

    def _run_mini_batches(
        self, batch: Batch, input_index: int, start: int
    ) -> Generator[None, None, int]:
        """Run at least one mini-batch of the batch, and return how far it got."""
        self._chain = self.tiering.chain_for(self._chain, batch, input_index)
        now, room, size = self._now(), self._room(), len(batch.values)
        while True:
            stop = min(start + self._mini_batch, start + max(self._allowance, 1), size)
            if now >= self.meter.next_sample:
                self.meter.sampler.start()
            waited = self._chain.storage_seconds
            yield from self._chain.process(batch, input_index, start, stop)
            waited = self._chain.storage_seconds - waited
            self._worked = True
            self._allowance -= stop - start
            before, room_before = now, room
            now, room = self._now(), self._room()
            self.meter.end_sample(now)
            seconds = now - before - waited * (1 - _STORAGE_WEIGHT)
            self._adapt_mini_batch(
                stop - start, seconds, room_before - room if self._outlets else 0
            )
            start = stop
            over = self._allowance <= 0 or now >= self._step_ends or room <= 0
            if over or self._is_resumed or start == size or self.operators[0].is_full():
                return start

    def _adapt_mini_batch(self, records: int, seconds: float, queued: float) -> None:
        """A mini-batch takes about half a step at most, and fills at most half a channel."""
        load = seconds / _MINI_BATCH_SECONDS
        if queued > 0:
            limit = min([channel.limit for outlet in self._outlets for channel in outlet.channels])
            load = max(load, 2 * queued / limit)
        if load > 1:
            self._mini_batch = max(int(records / load), 1)
        elif load < 0.5 and records == self._mini_batch:
            self._mini_batch = min(2 * records, self._chain.max_mini_batch)

    def _end_step(self) -> None:
        for outlet in self._outlets:
            outlet.flush()
        for operator in self.operators:
            operator.end_batch()

    def _take_snapshot(self, barrier: Barrier) -> None:
        for link in self.parts.links:
            if link.operator.before_barrier():
                for _ in self._chain.on_due(link):  # one batch may overfill a channel
                    pass
        for outlet in self._outlets:
            outlet.send_event(barrier)
        snapshots = [self._chain.snapshot(link, barrier) for link in self.parts.links]
        for link, snapshot in zip(self.parts.links, snapshots, strict=True):
            link.watch.describe(link.operator, snapshot.state)
        self.parts.write_snapshot(self.parts.task_id, barrier, snapshots)
        if barrier.purpose is Purpose.STOP:
            self._stopped_by = barrier.checkpoint_id

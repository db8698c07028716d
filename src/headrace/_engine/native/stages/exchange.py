"""The stage that deals rows out to channels, without making objects of them.

Each channel has a *lane*, except that a broadcast has one lane for all. A lane is a buffer of rows,
and an arena for the strings and lists that they refer to. The kernel picks a row's lane by its key
or in turn, and copies the row there. A batch is then a slice of each of the two buffers.

- A key must go to the same channel as in the interpreter, since both tiers may send on one edge.
- A channel's records must stay in order. So the lanes are sent before the interpreter makes a call,
  and what the interpreter has buffered is flushed before the kernel runs again.
- A batch refers to nothing outside its own slices. Sending moves the base of the lane's arena up,
  so a later row copies a string again and does not point into an earlier batch.
- Memory that has been sent is not written again while a batch holds it, so sending needs no copy. A
  lane that fills up gets other buffers.
- Rows count against a channel's credit from when they are written, not from when they are sent.
"""

from collections.abc import Callable, Sequence
from pickle import PickleBuffer
from typing import Any, Protocol

from headrace._engine.core.elements import Batch
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.memory import BASE, LIMIT, TOP, Region, Words, words_at
from headrace._engine.native.backend.primitives import PADDING
from headrace._engine.native.compiler.values import NONE, NOTHING, Items, NotCompilable, Value
from headrace._engine.native.projection import has_documents
from headrace._engine.native.rows import Columns, Rows, SentRows
from headrace._engine.native.stages.kernel import COUNT, NO_ROOM, STATUS, Kernel, Record
from headrace._engine.native.stages.slots import BySlot
from headrace._engine.native.stages.stage import Setting, Stage
from headrace._engine.native.stages.stream import Work
from headrace._engine.native.stages.table import check_key_type, write_keep
from headrace._engine.operators.base import Operator
from headrace._engine.plan.graph import Partitioning
from headrace._engine.plan.job_plan import EdgePlan, OperatorPlan
from headrace._engine.state.key_groups import groups_by_slot, owner_of

_CURSOR, _END, _LANE_WORDS = 3, 4, 5
"""A lane's header is that of an arena, and then these."""
_TURN = COUNT
_EDGE_BYTES = 1 << 20
_MIN_LANE_BYTES = 64 << 10
_MAX_SPARE_BUFFERS = 6


class Outlet(Protocol):
    edge: EdgePlan
    sender: Operator
    target: OperatorPlan
    key_selector: Any
    channels: Sequence[Any]
    flush_packed: Callable[[], None]

    def flush(self) -> None: ...

    def send_packed(self, channel: Any, batch: Any, records: int, size: int) -> None: ...


class ExchangeStage(Stage):
    def __init__(self, setting: Setting, outlet: Outlet) -> None:
        super().__init__(setting)
        self._outlet, self._how = outlet, outlet.edge.partitioning
        if self._how in (Partitioning.CUSTOM, Partitioning.SHUFFLE):
            raise NotCompilable(f"has {self._how.value} partitioning")
        channels = outlet.channels[: 1 if self._how is Partitioning.GLOBAL else None]
        self._lanes = (
            [channels] if self._how is Partitioning.BROADCAST else [[each] for each in channels]
        )
        self._headers = Words([0] * _LANE_WORDS * len(self._lanes))
        self._open: list[_Lane] = []
        self.columns = Columns(types.NEVER)
        self.frame.values[_TURN] = outlet.sender.context.subtask % len(self._lanes)
        if self._how is Partitioning.HASH:
            groups = outlet.target.key_groups
            owners = [owner_of(group, len(self._lanes), groups) for group in range(groups)]
            self._lane_by_slot = BySlot(map(owners.__getitem__, groups_by_slot(groups)))

    def write_input(self, k: Kernel, number: int, columns: Columns) -> None:
        b, c, edge = k.b, k.c, self._outlet.edge
        if has_documents(columns.value):
            raise types.WholeDocumentNeeded

        def send(record: Record) -> None:
            lane = k.frame_word(_TURN)
            key: Value = NOTHING
            if self._how is Partitioning.HASH:
                c.flatten_into_memory(record.value, columns.value)  # so that it cannot change
                key = k.call(self._outlet.key_selector.get_key, record.value)
                check_key_type(c.type_of(key))
                lane = self._lane_by_slot.write_find(c, key)
            row = (
                record.value,
                record.timestamp if edge.timed else NONE,
                key if edge.ships_keys else NOTHING,
            )
            self.columns = Columns(
                columns.value, columns.timestamp if edge.timed else types.NONE, c.type_of(row[2])
            )
            words = c.flatten(Items(types.TUPLE, row), self.columns.type_)
            header = b.add(b.mul(lane, _LANE_WORDS * WORD), self._headers.address)
            out = b.load(header, _CURSOR)
            b.unless(b.test("slt", out, b.load(header, _END)), c.no_room)
            b.store_all(out, write_keep(b, self.columns.type_, words, header, c.no_room))
            b.store(out, self.columns.origin_index, k.origin())
            b.store(header, _CURSOR, b.add(out, self.columns.stride))
            if self._how is not Partitioning.HASH:
                following = b.add(lane, 1)
                b.store(
                    self.frame.address,
                    _TURN,
                    b.select(b.test("eq", following, len(self._lanes)), 0, following),
                )

        k.each_row(columns, send)

    def start(self, program: Any) -> None:
        super().start(program)
        size = max(_EDGE_BYTES // len(self._lanes), _MIN_LANE_BYTES)
        for number, channels in enumerate(self._lanes):
            header = self._headers.address + number * _LANE_WORDS * WORD
            self._open.append(_Lane(self._outlet, channels, self.columns, header, size))
        self._outlet.flush()  # what the interpreter has left there is older than any row
        self._outlet.flush_packed = self._send

    def deoptimise(self, reason: str) -> None:
        self._send()
        self._outlet.flush_packed = lambda: None
        super().deoptimise(reason)

    def in_interpreter(self, call: Work) -> Work:
        self._send()
        yield from super().in_interpreter(call)
        self._outlet.flush()

    def conclude(self) -> None:
        is_full = self.frame.values[STATUS] == NO_ROOM
        for lane in self._open:
            lane.count()
            if is_full:
                lane.make_room()

    def _send(self) -> None:
        for lane in self._open:
            lane.send()


class _Recycled(Region):
    """Memory that joins the `spare` regions when no batch needs it any more.

    The allocator would give it back to the system, and each of its pages would then fault again.
    """

    __slots__ = ("_region", "_spare")

    def __init__(self, size: int, spare: list[Region]) -> None:
        self._region, self._spare = spare.pop() if spare else Region(size), spare
        self.address, self.size = self._region.address, size

    def __del__(self, free: Any = None) -> None:
        if hasattr(self, "_spare") and len(self._spare) < _MAX_SPARE_BUFFERS:
            self._spare.append(self._region)


class _Lane:
    """The buffers in which rows wait for one channel, or for all channels of a broadcast."""

    def __init__(
        self, outlet: Outlet, channels: Sequence[Any], columns: Columns, header: int, size: int
    ) -> None:
        self._outlet, self._channels, self.columns = outlet, channels, columns
        self._header, self._size = words_at(header), size
        self._pickled_columns = outlet.sender.context.job.serializer.dumps(tuple(columns))
        self._spare: tuple[list[Region], list[Region]] = [], []
        self._renew()

    def _renew(self) -> None:
        stride, has_pointers = self.columns.stride, self.columns.type_.has_pointers
        rows, referred = (
            _Recycled(self.columns.rows_in(self._size) * stride, self._spare[0]),
            _Recycled(self._size * has_pointers, self._spare[1]),
        )
        self._views = rows.view(), referred.view()
        self._starts = rows.address, referred.address
        self._sent = self._counted = rows.address
        self._header[:_LANE_WORDS] = (
            *(referred.address, referred.address + referred.size, referred.address),
            *(rows.address, rows.address + rows.size),
        )

    def count(self) -> None:
        """Charge the rows that were written since the last count to each channel's credit."""
        cursor = self._header[_CURSOR]
        for channel in self._channels:
            channel.in_flight += (cursor - self._counted) // self.columns.stride
        self._counted = cursor

    def make_room(self) -> None:
        header = self._header
        if min(header[_END] - header[_CURSOR], self._free_bytes()) < self._size // 2:
            self.send()
            self._renew()

    def _free_bytes(self) -> int:
        header = self._header
        return header[LIMIT] - header[TOP] if self.columns.type_.has_pointers else self._size

    def send(self) -> None:
        header, start = self._header, self._sent
        if not (size := header[_CURSOR] - start):
            return
        count, base, referred = (
            size // self.columns.stride,
            header[BASE],
            header[TOP] - header[BASE],
        )
        self._sent, header[BASE] = header[_CURSOR], header[TOP]
        for channel in self._channels:
            batch: Any = Batch(Rows(self.columns, start, count, self._views))  # type: ignore[arg-type]
            if not channel.is_local:
                strings = self._part(1, base, referred) if self.columns.type_.has_pointers else None
                batch = SentRows(self._pickled_columns, self._part(0, start, size), strings, base)
            self._outlet.send_packed(channel, batch, count, size + referred)

    def _part(self, which: int, address: int, size: int) -> PickleBuffer:
        first = address - self._starts[which]
        return PickleBuffer(self._views[which][first : first + size + PADDING])

"""Dealing rows out to channels. They travel as they are, with what they refer to beside them."""

from array import array
from collections.abc import Sequence
from datetime import date
from typing import Any, Protocol

from headrace._engine.native import shapes
from headrace._engine.native.backend.ir import WORD, Word
from headrace._engine.native.backend.memory import BASE, TOP, Region, Words
from headrace._engine.native.compiler import arithmetic
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.values import NONE, NOTHING, Items, Outside, Scalar, Value
from headrace._engine.native.library import text
from headrace._engine.native.rows import Columns, SentRows
from headrace._engine.native.stages.kernel import COUNT, Kernel, Record
from headrace._engine.native.stages.stage import Setting, Stage
from headrace._engine.native.stages.stream import Work
from headrace._engine.native.stages.table import check_key_shape, write_keep
from headrace._engine.operators.base import Operator
from headrace._engine.plan.graph import Partitioning
from headrace._engine.plan.job_plan import EdgePlan, OperatorPlan
from headrace._engine.state.key_groups import SLOTS, groups_by_slot, owner_of

_CURSOR, _END, _LANE_WORDS = 3, 4, 5
"""A lane's header is that of an arena, and then these."""
_TURN = COUNT
_EDGE_BYTES = 2 << 20
_MIN_LANE_BYTES = 64 << 10


class Outlet(Protocol):
    edge: EdgePlan
    sender: Operator
    target: OperatorPlan
    key_selector: Any
    channels: Sequence[Any]

    def flush(self) -> None: ...

    def send_packed(self, channel: Any, batch: Any, records: int, size: int) -> None: ...


class ExchangeStage(Stage):
    def __init__(self, setting: Setting, outlet: Outlet) -> None:
        super().__init__(setting)
        self._outlet, self._how = outlet, outlet.edge.partitioning
        if self._how in (Partitioning.CUSTOM, Partitioning.SHUFFLE):
            raise Outside(f"has {self._how.value} partitioning")
        channels = outlet.channels[: 1 if self._how is Partitioning.GLOBAL else None]
        self._lanes = (
            [channels] if self._how is Partitioning.BROADCAST else [[each] for each in channels]
        )
        self._headers = Words([0] * _LANE_WORDS * len(self._lanes))
        self._memory: list[tuple[Region, Region]] = []
        self._columns = Columns(shapes.NEVER)
        self.frame.values[_TURN] = outlet.sender.context.subtask % len(self._lanes)
        if self._how is Partitioning.HASH:
            groups = outlet.target.key_groups
            owners = [owner_of(group, len(self._lanes), groups) for group in range(groups)]
            by_slot = array("H", map(owners.__getitem__, groups_by_slot(groups))).tobytes()
            self._lane_by_slot = Region.copy_of(by_slot, len(by_slot))

    def write_input(self, k: Kernel, number: int, columns: Columns) -> None:
        b, c, edge = k.b, k.c, self._outlet.edge

        def send(record: Record) -> None:
            lane = k.frame_word(_TURN)
            key: Value = NOTHING
            if self._how is Partitioning.HASH:
                c.flatten_into_memory(record.value, columns.value)  # so that it cannot change
                key = k.call(self._outlet.key_selector.get_key, record.value)
                check_key_shape(c.shape_of(key))
                place = b.add(b.mul(c.whole(_slot(c, key)), 2), self._lane_by_slot.address)
                lane = b.op("and", b.load(place), 0xFFFF)
            row = (
                record.value,
                record.timestamp if edge.timed else NONE,
                key if edge.ships_keys else NOTHING,
            )
            self._columns = Columns(
                columns.value, columns.timestamp if edge.timed else shapes.NONE, c.shape_of(row[2])
            )
            words = c.flatten(Items(shapes.TUPLE, row), self._columns.shape)
            header = b.add(b.mul(lane, _LANE_WORDS * WORD), self._headers.address)
            out = b.load(header, _CURSOR)
            b.unless(b.test("slt", out, b.load(header, _END)), c.no_room)
            b.store_all(out, write_keep(b, self._columns.shape, words, header, c.no_room))
            b.store(header, _CURSOR, b.add(out, self._columns.stride))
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
        serializer = self._outlet.sender.context.job.serializer
        self._pickled_columns, self._loads = (
            serializer.dumps(tuple(self._columns)),
            serializer.loads,
        )
        size, stride = max(_EDGE_BYTES // len(self._lanes), _MIN_LANE_BYTES), self._columns.stride
        for number in range(len(self._lanes)):
            self._memory.append((Region(-(-size // stride) * stride), Region(size)))
            self._empty(number)

    def _empty(self, number: int) -> None:
        rows, referred = self._memory[number]
        self._headers.values[number * _LANE_WORDS : (number + 1) * _LANE_WORDS] = (
            *(referred.address, referred.address + referred.size, referred.address),
            *(rows.address, rows.address + rows.size),
        )

    def in_interpreter(self, call: Work) -> Work:
        yield from self.drain()
        yield from super().in_interpreter(call)
        self._outlet.flush()

    def drain(self) -> Work:
        for number, channels in enumerate(self._lanes):
            header, start = (
                self._headers.values[number * _LANE_WORDS : (number + 1) * _LANE_WORDS],
                self._memory[number][0].address,
            )
            if size := header[_CURSOR] - start:
                referred = header[TOP] - header[BASE]
                sent = SentRows.of(self._pickled_columns, start, size, header[BASE], referred)
                for channel in channels:
                    batch = sent.decoded(self._loads) if channel.is_local else sent
                    self._outlet.send_packed(
                        channel, batch, size // self._columns.stride, size + referred
                    )
            self._empty(number)
        return super().drain()


def _slot(c: Compiler, key: Value) -> Value:
    """As `key_groups.slot_of`."""
    b = c.b

    def of(each: Value) -> Value:
        cls, contents = c.class_of(each), c.view(each)
        if each == NONE:
            return c.an_int(0)
        word: Word
        if isinstance(contents, Items):
            word = 1
            for item in contents.items:
                word = b.op("urem", b.add(b.mul(word, 1009), c.whole(_slot(c, item))), SLOTS)
            return c.an_int(word)
        if cls in (str, bytes):
            word = b.call(text.crc32, *c.string(each, cls))
        else:
            word = b.add(c.words(each, cls)[0], date(1970, 1, 1).toordinal() if cls is date else 0)
        return Scalar(shapes.INT, (arithmetic.floor_divmod(c, word, SLOTS)[1],))

    return c.split(key, of)

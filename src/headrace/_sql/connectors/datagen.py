"""The connector `datagen`, which makes rows up."""

import math
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Any

from headrace._engine.core.option_values import choice, duration, number, whole
from headrace._sql.connectors.base import RECORD, Connector, Reader, item
from headrace._sql.connectors.options import Options
from headrace._sql.errors import SqlError
from headrace._sql.expressions import Expr
from headrace._sql.functions import texts
from headrace._sql.functions.casts import cast, retyped
from headrace._sql.runtime import DAY, frozen, to_single
from headrace._sql.tables import Table
from headrace._sql.types import BIGINT, INTEGER_BITS, MAX_LENGTH, SqlType
from headrace._sql.zones import SESSION_ZONE, to_local
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.datagen import DataGeneratorSource

Draw = Callable[[Random], Any]


class _Rows:
    """Within a run, a row's random values follow from its number, so a restart repeats them."""

    def __init__(self, fields: Sequence[Draw | int]) -> None:
        self._fields, self._seed = fields, int.from_bytes(os.urandom(4)) << 64
        self._random = Random(0) if any(map(callable, fields)) else None

    def __call__(self, index: int) -> tuple[Any, ...]:
        random: Any = self._random
        if random:
            random.seed(self._seed + index)
        return tuple(
            [each + index if isinstance(each, int) else each(random) for each in self._fields]
        )


class DataGenerator(Connector):
    def __init__(self, table: Table, options: Options) -> None:
        super().__init__(table, options)
        self._rate = options.get("rows-per-second", whole(1), 10_000)
        counts = [options.get("number-of-rows", whole(0))]
        self._fields: list[Draw | int] = []
        self._columns: dict[int, Expr] = self.metadata_columns({})
        for position, column in enumerate(table.physical):
            type_, own = table.fields[column].type, options.within(f"fields.{table.names[column]}.")
            value = item(RECORD, position)
            if own.get("kind", choice("random", "sequence")) == "sequence":
                for key in "start", "end":
                    own.required(key)
                start, end = (
                    own.get("start", whole(-(2**63)), 0),
                    own.get("end", whole(-(2**63)), 0),
                )
                counts.append(max(end - start + 1, 0))
                self._fields.append(start)
                value = cast(retyped(value, BIGINT.not_null), type_)
            else:
                self._fields.append(_draw(type_, own))
            self._columns[column] = retyped(value, type_)
        self._count = min((each for each in counts if each is not None), default=None)

    def reader(self, env: StreamExecutionEnvironment) -> Reader:
        records = self.stream_from(
            env, DataGeneratorSource(_Rows(self._fields), self._count, self._rate)
        )
        return Reader(records, self._columns, records, self._count is not None)


def _draw(type_: SqlType, options: Options) -> Draw:
    draw, null_rate = _present(type_, options), options.get("null-rate", number(0, 1), 0.0)
    if not (null_rate and type_.nullable):
        return draw
    return lambda random: None if random.random() < null_rate else draw(random)


def _present(type_: SqlType, options: Options) -> Draw:
    if type_.is_number:
        return _number(type_, options)
    if type_.is_text or type_.is_binary:
        most = options.get(
            "length",
            whole(0, type_.precision),
            100 if type_.precision == MAX_LENGTH else type_.precision,
        )
        return partial(_string, type_.is_text, 1 if options.flag("var-len") else most, most)
    if type_.is_time_point:
        zone = None if type_.name == "TIMESTAMP_LTZ" else SESSION_ZONE.get()
        return partial(_time, type_, zone, options.get("max-past", duration(0), 0))
    if type_.name == "ROW":
        fields = [
            _draw(p, options.within(f"{n}.")) for n, p in zip(type_.names, type_.parts, strict=True)
        ]
        return lambda random: tuple([each(random) for each in fields])
    if type_.name == "BOOLEAN":
        return lambda random: random.random() < 0.5
    size = range(options.get("length", whole(0), 3))
    first = _draw(type_.parts[0], options.within("key." if type_.name == "MAP" else "element."))
    if type_.name == "ARRAY":
        return lambda random: [first(random) for _ in size]
    second = _draw(type_.parts[1], options.within("value.")) if type_.name == "MAP" else lambda _: 1
    return lambda random: {frozen(first(random)): second(random) for _ in size}


def _number(type_: SqlType, options: Options) -> Draw:
    low: Any
    high: Any
    if type_.is_approximate:
        largest = 3.4e38 if type_.name == "FLOAT" else 1.7e308
        low, high = options.get("min", number(), 0.0), options.get("max", number(), largest)
    elif type_.is_integer:
        bound = 2 ** (INTEGER_BITS[type_.name] - 1)
        parse = whole(-bound, bound - 1)
        low, high = options.get("min", parse, -bound), options.get("max", parse, bound - 1)
    else:
        largest, unscaled = 10**type_.precision - 1, partial(texts.parse_decimal, scale=type_.scale)
        low = max(options.get("min", unscaled, 0), -largest)
        high = min(options.get("max", unscaled, largest), largest)
    if low > high or not math.isfinite(high - low):
        raise SqlError("A field's 'min' and 'max' do not make a range.", options.place("min"))
    if type_.name == "FLOAT":
        return lambda random: to_single(random.uniform(low, high))
    return lambda random: (random.uniform if type_.is_approximate else random.randint)(low, high)


def _string(is_text: bool, least: int, most: int, random: Random) -> str | bytes:
    length = most if least >= most else random.randint(least, most)
    return random.randbytes(length // 2 + 1).hex()[:length] if is_text else random.randbytes(length)


def _time(type_: SqlType, zone: Any, max_past_ms: int, random: Random) -> int:
    micros: int = (time.time_ns() // 1_000_000 - random.randint(0, max_past_ms)) * 1000
    micros = to_local(micros, zone) if zone else micros
    if type_.name == "DATE":
        return micros // DAY
    micros -= micros % int(10 ** max(6 - type_.precision, 0))
    return micros % DAY if type_.name == "TIME" else micros

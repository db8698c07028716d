"""Steps that call something outside the row's own expression: a model, a service or a table."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any

from headrace._sql.functions.python import is_opened
from headrace._sql.operators.base import Generated, Row, SqlFunction
from headrace.datastream.functions import (
    AsyncFunction,
    FlatMapFunction,
    LookupFunction,
    MapBatchesFunction,
    ProcessFunction,
)


class _Appending(SqlFunction):
    """Adds to each row the result of a user's function."""

    def __init__(self, function: Any, arguments_of: Generated) -> None:
        self.function, self.arguments_of = function, arguments_of

    def call(self, *args: Any) -> Any:
        return (self.function.eval if is_opened(self.function) else self.function)(*args)


class PandasCall(_Appending, MapBatchesFunction):
    def map_batch(self, batch: list[Row]) -> list[Row]:
        import pandas  # type: ignore[import-untyped,unused-ignore]

        columns = zip(*map(self.arguments_of, batch), strict=True)
        result = self.call(*map(pandas.Series, columns))
        if len(result) != len(batch):
            raise ValueError(f"a pandas function got {len(batch)} rows, but gave {len(result)}")
        frame = pandas.DataFrame(result).astype(object)
        rows = frame.where(frame.notna(), None).itertuples(index=False, name=None)
        is_frame = isinstance(result, pandas.DataFrame)
        return [
            (*row, each if is_frame else each[0]) for row, each in zip(batch, rows, strict=True)
        ]


class AsyncCall(_Appending, AsyncFunction[Row, Row]):
    def __init__(self, function: Any, arguments_of: Generated, attempts: int, delay: float) -> None:
        super().__init__(function, arguments_of)
        self.attempts, self.delay = attempts, delay

    async def async_invoke(self, value: Row) -> list[Row]:
        for _ in range(self.attempts - 1):
            try:
                return [(*value, await self.call(*self.arguments_of(value)))]
            except Exception:
                await asyncio.sleep(self.delay)
        return [(*value, await self.call(*self.arguments_of(value)))]


class Finder:
    """A connector's way to read the records that have certain keys."""

    finds_all = False
    """Whether it ignores the keys and gives the whole table, which is then read only once."""

    def find(self, keys: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        """It may give further records. The keys hold Python's objects, and never None."""
        raise NotImplementedError

    def close(self) -> None:
        pass


class TableLookup(SqlFunction, LookupFunction):
    """Maps each key to the list of its rows."""

    def __init__(
        self, finder: Finder, asked_key: Generated, rows_of: Generated, key_of: Generated
    ) -> None:
        self.finder, self.asked_key, self.rows_of, self.key_of = finder, asked_key, rows_of, key_of

    def rows_by_key(self, asked: Sequence[tuple[Any, ...]]) -> dict[Any, list[Row]]:
        found: dict[Any, list[Row]] = {}
        for record in self.finder.find(asked):
            for row in self.rows_of(record):
                found.setdefault(self.key_of(row), []).append(row)
        return found

    def lookup(self, keys: list[Any]) -> dict[Any, list[Row]]:
        found = self.rows_by_key([each for each in map(self.asked_key, keys) if None not in each])
        return {key: found[key] for key in keys if key in found}

    def close(self) -> None:
        self.finder.close()
        super().close()


class WholeTableLookup(SqlFunction, FlatMapFunction):
    """Reads the table when it is opened. Unlike a look-up by batches, it can then be compiled."""

    def __init__(self, lookup: TableLookup, key_of: Generated, joined: Generated) -> None:
        self.lookup, self.key_of, self.joined = lookup, key_of, joined

    def open(self, runtime_context: Any) -> None:
        super().open(runtime_context)
        self.table = self.lookup.rows_by_key(())

    def flat_map(self, value: Any) -> Iterator[Row]:
        yield from self.joined((value, self.table.get(self.key_of(value))))


class WithTimestamp(ProcessFunction):
    """Gives the generated function each record together with its timestamp, in microseconds."""

    def __init__(self, generated: Generated) -> None:
        self.generated = generated

    def process_element(self, value: Any, ctx: Any) -> Iterator[Any]:
        timestamp = ctx.timestamp()
        yield self.generated(value, timestamp * 1000 if timestamp > -(2**62) else None)


class WithWatermark(ProcessFunction):
    """Adds the watermark to each row. SQL's is a millisecond ahead of the engine's."""

    def process_element(self, value: Any, ctx: Any) -> Iterator[Row]:
        watermark = ctx.timer_service().current_watermark()
        yield (*value, (watermark + 1) * 1000 if abs(watermark) < 2**48 else None)

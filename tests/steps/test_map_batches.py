"""Functions on batches of records."""

from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from headrace.common import Duration, Row, Time
from headrace.datastream import MapBatchesFunction
from headrace.datastream.window import TumblingEventTimeWindows
from headrace.errors import JobExecutionError
from headrace.testing import assert_survives_crashes
from support.jobs import collect, new_env
from support.scripted import (
    QUICK_CHECKPOINTS,
    Feed,
    Ledger,
    Listed,
    WithTimestamp,
    after_each_record,
    first_field,
    timed,
)

RECORDS = [(n % 3, 10 * n, n) for n in range(100)]
AN_HOUR = Duration.of_hours(1)
Pair = namedtuple("Pair", "site level")


@dataclass
class Reading:
    site: str
    level: float


def mapped(records, function, **named):
    return collect(new_env().from_collection(records).map_batches(function, **named))


def test_batches_fill_although_a_watermark_follows_each_record():
    sizes = timed(new_env(), RECORDS).map_batches(
        lambda batch: [len(batch)] * len(batch), max_size=30, max_delay=AN_HOUR
    )
    expected = [(30 if n < 90 else 10, 10 * n) for n in range(100)]
    assert collect(sizes.process(WithTimestamp())) == expected


def test_no_result_is_late_and_none_is_lost_through_crashes():
    def build(env, through=lambda stream: stream.map_batches(list, max_size=7)):
        windows = TumblingEventTimeWindows.of(Time.milliseconds(40))
        return through(timed(env, RECORDS)).key_by(first_field).window(windows).process(Listed())

    assert sorted(assert_survives_crashes(build)) == sorted(collect(build(new_env(), lambda s: s)))


@pytest.mark.parametrize(("max_delay", "checkpoints"), [(AN_HOUR, True), (Time.seconds(0), False)])
def test_a_batch_that_is_not_full_goes_at_a_checkpoint_or_after_its_delay(
    tmp_path, max_delay, checkpoints
):
    env = new_env(QUICK_CHECKPOINTS if checkpoints else None)
    feed = Feed(tmp_path / "feed", RECORDS)
    feed.release(5)
    records = env.from_source(feed, after_each_record(), "records")
    if checkpoints:
        records.map_batches(list, max_delay=max_delay).sink_to(ledger := Ledger(tmp_path / "out"))
        job = env.execute_async()
        ledger.wait_for(lambda output: output == RECORDS[:5], job)
        job.cancel().result()
    else:
        assert records.map_batches(list, max_delay=max_delay).execute_and_collect(limit=5)


@pytest.mark.parametrize(
    "make",
    [Reading, Pair, lambda s, x: Row(site=s, level=x), lambda s, x: {"site": s, "level": x}],
)
@pytest.mark.parametrize("batch_format", ["arrow", "numpy"])
def test_records_become_columns(make, batch_format):
    def scaled(batch):
        assert [*getattr(batch, "column_names", batch)] == ["level"]
        return np.asarray(batch["level"]) * 2

    records = [make("weir", 1.5), make("mill", 2.0)]
    found = mapped(records, scaled, batch_format=batch_format, fields=["level"], with_input=True)
    assert found == [(records[0], 3.0), (records[1], 4.0)]
    assert type(found[0][1]) is float


def test_columns_become_rows():
    def lengths(batch):
        return pa.table({"site": batch["f0"], "size": pc.utf8_length(batch["f0"])})

    assert mapped([("weir", 1)], lengths, batch_format="arrow") == [Row(site="weir", size=4)]
    assert mapped([1, 2], lambda array: {"n": -array}, batch_format="numpy") == [
        Row(n=-1),
        Row(n=-2),
    ]


def test_numpy_does_not_change_values():
    assert mapped([1, "a", b"b\0"], lambda array: array, batch_format="numpy") == [1, "a", b"b\0"]
    for numbers in [2**63 + 1, -1], [2**53 + 1, 0.5], [[1, "a"], [2, "b"]], [[1], [2, 3]]:
        assert mapped(numbers, lambda array: array, batch_format="numpy") == numbers
    assert mapped([[1, 2], [3, 4.5]], lambda rows: rows.sum(1), batch_format="numpy") == [3, 7.5]
    days = mapped([0], lambda array: array.astype("datetime64[ns]"), batch_format="numpy")
    assert repr(days) == "[datetime.datetime(1970, 1, 1, 0, 0)]"


def test_a_function_is_opened():
    class Scale(MapBatchesFunction):
        def open(self, runtime_context):
            self.factor = 3

        def map_batch(self, batch):
            return (self.factor * each for each in batch)

    assert mapped([1, 2], Scale()) == [3, 6]


def test_an_error_names_the_batch_and_a_later_one_its_own_record():
    numbers = new_env().from_collection(range(20))
    with pytest.raises(JobExecutionError) as raised:
        collect(
            numbers.map_batches(
                lambda batch: [1 / (n - 9) for n in batch], max_size=4, max_delay=AN_HOUR
            )
        )
    assert "in a batch of 4 records" in str(raised.value)
    assert "item 11" in str(raised.value)

    numbers = new_env().from_collection(range(20))
    with pytest.raises(JobExecutionError, match=r"item 9$"):
        collect(numbers.map_batches(list, max_size=4).map(lambda n: 1 / (n - 9)))


@pytest.mark.parametrize(
    ("records", "function", "named", "message"),
    [
        ([1, 2], lambda batch: batch[1:], {}, "got 1 for 2 records"),
        ([1, 2], lambda batch: None, {}, "list, an array or columns of results, not None"),
        ([{"a": 1}, {"a": 1, "b": 2}], list, {"batch_format": "numpy"}, "one differs"),
        ([{"a": 1}], list, {"batch_format": "arrow", "fields": ["b"]}, "no field 'b' among"),
    ],
)
def test_what_does_not_fit_is_an_error(records, function, named, message):
    with pytest.raises(JobExecutionError, match=message):
        mapped(records, function, **named)

"""What becomes of input that a source cannot decode."""

import pytest

from headrace.common import Types, WatermarkStrategy
from headrace.datastream import TimeCharacteristic
from headrace.datastream.connectors.base import BadRecord, Source
from headrace.errors import InvalidJobError, JobExecutionError
from support.jobs import collect, new_env
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger

NONE = WatermarkStrategy.no_watermarks()


class Numbers(Feed):
    def read(self, split, position):
        for cells, after in super().read(split, position):
            lines = enumerate(cells, start=after - len(cells) + 1)
            bad = [
                BadRecord("not a number", file=split, line=line, column="n", value=cell, raw=cell)
                for line, cell in lines
                if not cell.isdigit()
            ]
            yield [int(cell) for cell in cells if cell.isdigit()], after, bad


def numbers(env, folder, cells, strategy=NONE):
    source = Numbers(folder, {"a.csv": cells})
    source.end()
    return env.from_source(source, strategy, "in", Types.INT())


def test_by_default_the_job_stops_and_names_the_place_the_column_and_the_value(tmp_path):
    with pytest.raises(JobExecutionError) as raised:
        collect(numbers(new_env(), tmp_path, ["1", "two"]))
    assert "a.csv, line 2, column 'n': not a number (value: 'two')" in str(raised.value)
    assert "skip_bad_records()" in str(raised.value)


def test_skipped_records_are_counted_and_the_first_few_are_named(tmp_path, caplog):
    stream = numbers(new_env(), tmp_path, ["1", *"abcde", "2"]).skip_bad_records()
    assert collect(stream) == [1, 2]
    assert caplog.text.count("'in' skips a bad record: a.csv, line") == 3
    assert "'in' left out 5 bad records" in caplog.text


@pytest.mark.parametrize("count", [0, 150])
def test_the_count_is_in_the_result_and_is_logged_as_it_grows(tmp_path, caplog, count):
    env = new_env()
    numbers(env, tmp_path, ["x"] * count).skip_bad_records()
    assert env.execute().get_all_accumulator_results() == {"bad records": count}
    assert ("has skipped 150 bad records so far" in caplog.text) == bool(count)


def test_an_error_in_a_function_is_never_skipped(tmp_path):
    stream = numbers(new_env(), tmp_path, ["x", "0"]).skip_bad_records().map(lambda n: 1 // n)
    with pytest.raises(InvalidJobError, match="right after from_source"):
        stream.skip_bad_records()
    with pytest.raises(JobExecutionError, match="ZeroDivisionError"):
        collect(stream)


@pytest.mark.parametrize("time", ["none", "watermarks", "ingestion"])
def test_dead_letters_bypass_the_sources_type_and_watermarks(tmp_path, time):
    env = new_env()
    if time == "ingestion":
        env.set_stream_time_characteristic(TimeCharacteristic.IngestionTime)
    by_value = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(lambda n, _: n)
    stream = numbers(env, tmp_path, ["x"], by_value if time == "watermarks" else NONE)
    where = {"file": "a.csv", "line": 1, "split": "a.csv"}
    assert collect(stream.get_bad_records()) == [
        BadRecord("not a number", column="n", value="x", raw="x", **where)
    ]


@pytest.mark.thorough
def test_dead_letters_come_once_through_a_cancel_and_a_rescale(tmp_path, caplog):
    splits = {name: [f"{name}{n}" if n % 3 else str(n) for n in range(30)] for name in "abc"}
    source = Numbers(tmp_path / "in", splits)
    good, bad = Ledger(tmp_path / "good"), Ledger(tmp_path / "bad")

    def build(parallelism):
        settings = {**QUICK_CHECKPOINTS, "execution.checkpointing.dir": tmp_path / "checkpoints"}
        settings["execution.checkpointing.externalized-checkpoint-retention"] = (
            "RETAIN_ON_CANCELLATION"
        )
        env = new_env(settings, parallelism)
        stream = env.from_source(source, NONE, "in")
        stream.sink_to(good)
        stream.get_bad_records().rebalance().sink_to(bad)
        return env

    source.release(10)
    job = build(1).execute_async("job")
    bad.wait_for(lambda records: len(records) == 18, job)
    source.release(20)
    job.cancel().result()
    source.end()
    assert build(2).execute("job").get_accumulator_result("bad records") == 60
    cells = [cell for each in splits.values() for cell in each]
    assert sorted(each.raw for each in bad.records()) == [c for c in sorted(cells) if c > "9~"]
    assert sorted(good.records()) == sorted(int(cell) for cell in cells if cell.isdigit())
    assert "'in' left out 60 bad records" in caplog.text


@pytest.mark.parametrize(
    ("details", "text"),
    [
        ({}, "cut off"),
        ({"split": "0", "raw": b"{"}, "split '0': cut off (input: b'{')"),
        ({"topic": "t", "partition": 0, "offset": 0}, "topic 't', partition 0, offset 0: cut off"),
        ({"file": "a.parquet", "row": 3, "split": "a.parquet"}, "a.parquet, row 3: cut off"),
    ],
)
def test_a_bad_record_tells_what_it_knows(details, text):
    assert str(BadRecord("cut off", **details)) == text


def test_the_third_item_must_hold_bad_records():
    class Careless(Source):
        def read(self, split, position):
            yield [], 1, ["oops"]

    with pytest.raises(JobExecutionError, match="must yield a list of BadRecords"):
        collect(new_env().from_source(Careless(), NONE, "in").skip_bad_records())

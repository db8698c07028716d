"""When other programs get to see a file sink's output."""

import duckdb
import pyarrow.dataset
import pytest

from headrace.common import Encoder, Row
from headrace.datastream.connectors.base import DeliveryGuarantee
from headrace.datastream.connectors.file_system import FileSink, OutputFileConfig, RollingPolicy
from headrace.datastream.formats.avro import AvroBulkWriters, AvroSchema
from headrace.datastream.formats.csv import CsvBulkWriters, CsvSchema
from headrace.datastream.formats.json import JsonBulkWriters
from headrace.datastream.formats.parquet import ParquetBulkWriters
from headrace.table import DataTypes
from support.interrupted import read
from support.jobs import committed_files, committed_lines, file_sink, new_env, wait_until
from support.silent_source import ThenSilent

HOUR = 3_600_000
ROW = DataTypes.ROW([DataTypes.FIELD("n", DataTypes.INT())])
AVRO = '{"type": "record", "name": "r", "fields": [{"name": "n", "type": "int"}]}'
WRITERS = {
    "parquet": lambda: ParquetBulkWriters.for_row_type(ROW),
    "csv": lambda: CsvBulkWriters.for_schema(
        CsvSchema.builder().add_number_column("n", DataTypes.INT()).set_use_header().build()
    ),
    "json": lambda: JsonBulkWriters.for_row_type(ROW),
    "avro": lambda: AvroBulkWriters.for_generic_record(AvroSchema.parse_string(AVRO)),
}


@pytest.fixture
def endless():
    """Starts a job that writes some records and then waits for ever."""
    clients = []

    def start(records, sink, settings=None):
        env = new_env(settings)
        read(env, ThenSilent(records)).sink_to(sink)
        clients.append(env.execute_async())
        return clients[-1]

    yield start
    for client in clients:
        if not client.get_job_execution_result().done():
            client.cancel().result()


def write(records, sink):
    env = new_env()
    env.from_collection(records).sink_to(sink)
    env.execute()


@pytest.mark.parametrize("kind", WRITERS)
def test_a_bulk_format_names_its_files_unless_other_names_are_given(tmp_path, kind):
    write([{"n": 1}], FileSink.for_bulk_format(tmp_path / "a", WRITERS[kind]()).build())
    plain = FileSink.for_bulk_format(tmp_path / "b", WRITERS[kind]())
    write([{"n": 1}], plain.with_output_file_config(OutputFileConfig("part", "")).build())
    assert [path.suffix for path in sorted(tmp_path.glob("*/*/*"))] == [f".{kind}", ""]


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_duckdb_and_arrow_see_only_published_rows(tmp_path, endless, kind):
    sink = FileSink.for_bulk_format(tmp_path, WRITERS[kind]()).build()
    write([Row(n=1)], sink)
    endless([Row(n=2)] * 10_000, sink, {"execution.checkpointing.interval": "1 h"})
    wait_until(lambda: list(tmp_path.glob("*/.part*")))
    for pattern in f"**/*.{kind}", f"*/*.{kind}", "**/part-*":
        assert duckdb.sql(f"from read_{kind}('{tmp_path}/{pattern}')").fetchall() == [(1,)]
    # This is how pandas reads a folder.
    assert pyarrow.dataset.dataset(tmp_path, format=kind).to_table().to_pylist() == [{"n": 1}]


@pytest.mark.parametrize(
    ("limits", "published"),
    [
        ((3, HOUR, HOUR), ["a\nb\n"]),
        ((99, 50, HOUR), ["a\nb\nc\n"]),
        ((99, HOUR, 50), ["a\nb\nc\n"]),
    ],
    ids=["size", "age", "inactivity"],
)
def test_an_endless_job_without_checkpoints_publishes_each_file_when_it_rolls(
    tmp_path, endless, limits, published
):
    endless([*"abc"], file_sink(tmp_path, RollingPolicy.default_rolling_policy(*limits)))
    assert [*wait_until(lambda: committed_files(tmp_path)).values()] == published


def test_files_that_end_at_checkpoints_roll_by_default_in_a_job_that_has_none(
    tmp_path, endless, monkeypatch
):
    soon = RollingPolicy.default_rolling_policy(inactivity_interval=50)
    monkeypatch.setattr(RollingPolicy, "default_rolling_policy", lambda: soon)
    endless([Row(n=7)], FileSink.for_bulk_format(tmp_path, WRITERS["parquet"]()).build())
    [path] = wait_until(lambda: list(tmp_path.glob("*/part-*")))
    assert duckdb.sql(f"from '{path}'").fetchall() == [(7,)]


def test_a_stop_without_checkpoints_publishes_the_open_files(tmp_path, endless):
    client = endless([*"ab"], file_sink(tmp_path / "out", RollingPolicy.default_rolling_policy()))
    wait_until(lambda: list(tmp_path.glob("out/.part*")))
    client.stop_with_savepoint(False, str(tmp_path / "savepoints")).result()
    assert committed_lines(tmp_path / "out") == ["a", "b"]
    assert not list(tmp_path.glob("out/.*"))


@pytest.mark.parametrize("is_bounded", [True, False])
def test_only_an_endless_job_without_checkpoints_gives_up_exactly_once(tmp_path, is_bounded):
    sink = FileSink.for_row_format(tmp_path, Encoder.simple_string_encoder()).build()
    sink._job_guarantee, sink._is_job_bounded = DeliveryGuarantee.NONE, is_bounded
    assert sink.get_delivery_guarantee().name == ("EXACTLY_ONCE" if is_bounded else "AT_LEAST_ONCE")

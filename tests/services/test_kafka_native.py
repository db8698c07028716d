"""Topics feed the native tier, and the job gives what it gives in the interpreter."""

import json

import pytest

from headrace.common import Types, WatermarkStrategy
from headrace.datastream.connectors.file_system import FileSource
from headrace.datastream.connectors.hybrid_source import HybridSource
from headrace.datastream.connectors.kafka import KafkaOffsetsInitializer
from headrace.datastream.formats.csv import CsvRowDeserializationSchema
from headrace.datastream.formats.json import JsonLinesFormat, JsonRowDeserializationSchema
from support.kafka_jobs import source_builder
from support.native_input import packed_input
from support.tiers import run_on, wholly_native

pytestmark = pytest.mark.kafka

COUNT, BATCH = 3000, 100
GAUGE = Types.ROW_NAMED(["site", "level"], [Types.STRING(), Types.LONG()])
JSON = JsonRowDeserializationSchema.builder().type_info(GAUGE).build()
AS_JSON = [json.dumps({"level": n, "site": f"écluse-{n % 7}"}) for n in range(COUNT)]
AS_CSV = [f"écluse-{n % 7},{n}" for n in range(COUNT)]


def topic_of(broker, values, schema):
    topic = broker.new_topic()
    broker.write(topic, [{"value": each, "timestamp": 1000 + n} for n, each in enumerate(values)])
    builder = source_builder(broker.address, topic, schema=schema)
    builder.set_property("max.poll.records", str(BATCH))
    return builder.set_bounded(KafkaOffsetsInitializer.latest()).build()


def totals_of(source):
    def build(env):
        rows = env.from_source(source, WatermarkStrategy.no_watermarks(), "gauges")
        return rows.map(lambda row: (row.site, row.level)).key_by(lambda pair: pair[0]).sum(1)

    return build


@pytest.mark.parametrize(
    ("schema", "values"),
    [(JSON, AS_JSON), (CsvRowDeserializationSchema.Builder(GAUGE).build(), AS_CSV)],
    ids=["json", "csv"],
)
def test_messages_become_no_objects_and_keep_their_timestamps(broker, schema, values):
    with packed_input() as sizes:
        run = wholly_native(totals_of(topic_of(broker, values, schema)))
    assert [timestamp for _, timestamp in run.records] == list(range(1000, 1000 + COUNT))
    assert sum(sizes) >= COUNT - 3 * BATCH and run.side_exits == []


def test_unusual_messages_are_read_as_ever(broker):
    unusual = [None, '{"site": "weir",\n"level": "7"}', '{"site": "weir", "level": 2.0}']
    values = [*AS_JSON[:1000], *unusual, *AS_JSON[1000:]]
    with packed_input() as sizes:
        run = wholly_native(totals_of(topic_of(broker, values, JSON)))
    assert len(run.records) == COUNT + 2
    assert sum(sizes) >= COUNT - 5 * BATCH


def test_a_bad_message_is_still_named(broker):
    values = [*AS_JSON, '{"site": "weir", "level": "high"}']
    run = run_on("always", totals_of(topic_of(broker, values, JSON)))
    assert run.native_calls and f"offset {COUNT}" in run.error and "'high'" in run.error


def test_a_topic_that_follows_files_finds_the_job_native_already(broker, tmp_path):
    (tmp_path / "history").write_text("\n".join(AS_JSON[:50]))
    history = FileSource.for_record_stream_format(JsonLinesFormat(GAUGE), str(tmp_path)).build()
    both = HybridSource.builder(history).add_source(topic_of(broker, AS_JSON, JSON)).build()
    with packed_input() as sizes:
        run = wholly_native(totals_of(both))
    assert len(run.records) == 50 + COUNT
    assert sum(sizes) >= COUNT - 3 * BATCH

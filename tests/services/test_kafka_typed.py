"""Dataclasses and Debezium's changes from a real broker."""

import json
from dataclasses import dataclass

import pytest

from headrace.common import Types, WatermarkStrategy
from headrace.datastream.connectors.kafka import KafkaOffsetsInitializer, KafkaSource
from headrace.datastream.formats.debezium import DebeziumJsonDeserializationSchema
from headrace.datastream.formats.typed_json import TypedJson
from support.jobs import collect, new_env

pytestmark = pytest.mark.kafka


@dataclass
class Item:
    id: int


def read(broker, values, schema):
    broker.write(topic := broker.new_topic(), [json.dumps(each) for each in values])
    source = KafkaSource.builder().set_bootstrap_servers(broker.address).set_topics(topic)
    source.set_value_only_deserializer(schema).set_bounded(KafkaOffsetsInitializer.latest())
    source.set_starting_offsets(KafkaOffsetsInitializer.earliest())
    records = new_env().from_source(source.build(), WatermarkStrategy.no_watermarks(), "items")
    bad = records.get_bad_records().map(lambda each: f"offset {each.offset}: {each.column}")
    return sorted(collect(records.map(repr).union(bad)))


def test_messages_become_dataclasses(broker):
    values = [{"id": 1}, {"id": "two"}]
    assert read(broker, values, TypedJson(Item)) == ["Item(id=1)", "offset 1: id"]


def test_an_update_of_debeziums_becomes_two_rows(broker):
    schema = DebeziumJsonDeserializationSchema(Types.ROW_NAMED(["id"], [Types.INT()]))
    values = [
        {"op": "u", "before": {"id": 1}, "after": {"id": 2}},
        {"op": "c", "after": {"id": "x"}},
    ]
    assert read(broker, values, schema) == ["Row(id=1)", "Row(id=2)", "offset 1: after.id"]

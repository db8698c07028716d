import json
import uuid

import pytest

from headrace.common import DeserializationSchema, Types
from headrace.datastream.connectors.kafka import KafkaRecordDeserializationSchema
from headrace.errors import JobExecutionError
from support.jobs import new_env
from support.kafka_jobs import source_builder, stream_of

pytestmark = pytest.mark.kafka


@pytest.mark.parametrize(("tier", "is_chained"), [("off", True), ("always", True), ("off", False)])
def test_a_failure_names_the_offset(broker, tier, is_chained):
    topic = broker.new_topic(partitions=2)
    broker.write(topic, ["1", "2"], partition=0)
    broker.write(topic, ["3", "4", "0", "5"], partition=1)
    env = new_env({"execution.native-tier": tier, "pipeline.operator-chaining": is_chained})
    source = source_builder(broker.address, topic).set_group_id(uuid.uuid4().hex)
    stream_of(env, source).map(int).key_by(lambda n: n % 2).map(lambda n: 1 // n)
    with pytest.raises(JobExecutionError, match=f"From: topic '{topic}', partition 1, offset 2"):
        env.execute()


def test_a_failure_names_the_offset_behind_a_gap(broker):
    topic = broker.new_topic()
    broker.write(topic, ["1", None, None, "0", "2"])
    env = new_env()
    stream_of(env, source_builder(broker.address, topic)).map(lambda text: 1 // int(text))
    with pytest.raises(JobExecutionError, match=f"From: topic '{topic}', partition 0, offset 3"):
        env.execute()


class Card(DeserializationSchema):
    def deserialize(self, message):
        return json.loads(message)["card"]


class TypedCard(Card):
    def get_produced_type(self):
        return Types.STRING()


class WholeCard(KafkaRecordDeserializationSchema):
    def deserialize(self, record):
        return record.value and json.loads(record.value)["card"]


@pytest.mark.parametrize("hides", [False, True])
@pytest.mark.parametrize(
    "schema",
    [*map(KafkaRecordDeserializationSchema.value_only, [Card(), TypedCard()]), WholeCard()],
)
def test_a_deserializers_error_names_the_message(broker, schema, hides):
    topic = broker.new_topic(partitions=2)
    broker.write(topic, ['{"card": "a"}', None, "{", '{"id": 1}', '{"card": "b"}'], partition=1)
    env = new_env({"execution.errors.hide-records": hides})
    source = source_builder(broker.address, topic).set_deserializer(schema)
    stream_of(env, source).skip_bad_records().print()
    place = f"From: topic '{topic}', partition 1, offset 3"
    with pytest.raises(JobExecutionError, match=f"(?s)KeyError.*{place}"):
        env.execute()

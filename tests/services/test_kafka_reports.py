import uuid

import pytest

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

"""Puts a script's values in state, and reads them from a checkpoint."""

import os
import time
from pathlib import Path

from headrace.common import Configuration, Types
from headrace.datastream import KeyedProcessFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.base import Source
from headrace.datastream.state import MapStateDescriptor

ANY = Types.PICKLED_BYTE_ARRAY()
KEEPING_CHECKPOINTS = {
    "dir": "checkpoints",
    "interval": "100 ms",
    "externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
}


class Requests(Source):
    def __init__(self, records, then_waits):
        self.records, self.then_waits = records, then_waits

    def is_bounded(self):
        return not self.then_waits

    def read(self, split, position):
        yield self.records, True
        while self.then_waits:
            yield [], True

    def notify_checkpoint_complete(self, checkpoint_id, positions):
        if positions:
            Path("all-read").touch()


class Keep(KeyedProcessFunction):
    """A record is a key, a key in its map, and the value to keep there or None to ask for it."""

    def open(self, context):
        self.kept = context.get_map_state(MapStateDescriptor("kept", ANY, ANY))

    def process_element(self, record, ctx):
        key, inner_key, value = record
        if value is None:
            yield key, self.kept.get(inner_key)
        else:
            self.kept.put(inner_key, value)


def _job(records, parallelism, backend, checkpoint=None):
    configuration = Configuration().set_string("state.backend.type", backend)
    configuration.set_string("pipeline.max-parallelism", "8")
    if checkpoint:
        configuration.set_string("execution.state-recovery.path", checkpoint)
    else:
        for key, value in KEEPING_CHECKPOINTS.items():
            configuration.set_string(f"execution.checkpointing.{key}", value)
    env = StreamExecutionEnvironment.get_execution_environment(configuration)
    requests = env.set_parallelism(parallelism).add_source(Requests(records, not checkpoint))
    return env, requests.uid("requests").key_by(lambda each: each[0]).process(Keep()).uid("keep")


def save(records, parallelism, backend):
    env, answers = _job(records, parallelism, backend)
    answers.print()
    job = env.execute_async("keeping")
    while not Path("all-read").exists():
        assert not job.get_job_execution_result().done()
        time.sleep(0.01)
    job.cancel().result()
    return str(max(Path("checkpoints").rglob("_metadata"), key=os.path.getmtime).parent)


def read(records, parallelism, backend, checkpoint):
    questions = [(key, inner_key, None) for key, inner_key, _ in records]
    return dict(_job(questions, parallelism, backend, checkpoint)[1].execute_and_collect())


def restored(pairs, before, after, backend):
    records = [(key, key, value) for key, value in pairs]
    return read(records, after, backend, save(records, before, backend))

"""A running job whose checkpoints hold a chosen state."""

from contextlib import contextmanager

from headrace.common import Types
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.connectors.base import Source
from headrace.datastream.state import ValueStateDescriptor
from support.jobs import new_env, wait_until

KEPT = ValueStateDescriptor("kept", Types.PICKLED_BYTE_ARRAY())


class ThenSilence(Source):
    """Makes the file `covered` once a complete checkpoint holds all the records."""

    def __init__(self, records, covered):
        self.records, self.covered = records, covered

    def is_bounded(self):
        return False

    def read(self, split, position):
        yield [] if position else self.records, True
        while True:
            yield [], True

    def notify_checkpoint_complete(self, checkpoint_id, positions):
        if positions:
            self.covered.touch()


class Keep(KeyedProcessFunction):
    def open(self, context):
        self.kept = context.get_state(KEPT)

    def process_element(self, record, ctx):
        self.kept.update(record[1])
        return ()


@contextmanager
def keeping(pairs, tmp_path, directory, **settings):
    """The job "keeping", whose operator "keep" has these keys and values. Its checkpoints stay."""
    settings |= {
        "execution.checkpointing.interval": "50 ms",
        "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
    }
    env = new_env(settings | {"execution.checkpointing.dir": directory or ""})
    records = env.add_source(ThenSilence(list(pairs), tmp_path / "covered"))
    records.key_by(lambda pair: pair[0]).process(Keep()).uid("keep")
    job = env.execute_async("keeping")
    try:
        wait_until((tmp_path / "covered").exists)
        yield job
    finally:
        job.cancel().result()

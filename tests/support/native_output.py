"""Running records into a sink, and seeing how many of them compiled code has encoded."""

from unittest import mock

from headrace._engine.native.stages.kernel import COUNT
from headrace._engine.native.stages.sink import SinkStage
from headrace.errors import JobExecutionError
from support.jobs import new_env
from support.tiers import compiling_once, sampled


def run_sink(tier, records, finish, declared=None):
    """The job's error, and how many records were encoded natively. `finish` adds the sink."""
    env, error = new_env({"execution.native-tier": tier, "restart-strategy.type": "none"}), None
    stream = sampled(env, records, 60)
    finish(stream.map(lambda record: record, declared) if declared else stream)
    sizes, drain = [], SinkStage.drain

    def counting(stage):
        sizes.append(stage.frame.values[COUNT])
        return drain(stage)

    with compiling_once(60), mock.patch.object(SinkStage, "drain", counting):
        try:
            env.execute("sinks")
        except JobExecutionError as failure:
            error = str(failure)
    return error, sum(sizes)

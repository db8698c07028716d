"""Running records into a sink, and seeing how many of them compiled code has encoded."""

from headrace._engine.native.stages.sink import SinkStage
from headrace.errors import JobExecutionError
from support.jobs import new_env
from support.tiers import compiling_once, native_chains, sampled


def run_sink(tier, records, finish, declared=None):
    """The job's error, and how many records were encoded natively. `finish` adds the sink."""
    env, error = new_env({"execution.native-tier": tier, "restart-strategy.type": "none"}), None
    stream = sampled(env, records, 60)
    finish(stream.map(lambda record: record, declared) if declared else stream)
    with compiling_once(60), native_chains() as chains:
        try:
            env.execute("sinks")
        except JobExecutionError as failure:
            error = str(failure)
    stages = [s for chain in chains for s in chain.stages.values() if isinstance(s, SinkStage)]
    return error, sum(stage.calls - stage.interpreted for stage in stages)

"""Running one job on both tiers, and seeing what the native one did."""

from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest import mock

from headrace._engine.native.chain import NativeChain
from headrace._engine.native.planning import TypeProfile
from headrace._engine.native.report import verdicts
from headrace._engine.native.tier import Tier
from headrace.common import WatermarkStrategy
from headrace.datastream.connectors.base import Sink, SinkWriter, Source
from headrace.errors import JobExecutionError
from support.jobs import new_env

_WRITTEN = []


class _Notebook(Sink, SinkWriter):
    """Unlike collecting, it needs no pickling, and has what came before a failure."""

    def create_writer(self, context):
        return self

    def write(self, record, timestamp):
        _WRITTEN.append((described(record), timestamp))


def described(value):
    """Text that differs wherever two values do: in type, in order, or in a float's last bit."""
    if isinstance(value, dict):
        parts = [f"{described(key)}: {described(item)}" for key, item in value.items()]
    elif isinstance(value, (list, tuple)):
        parts = [described(item) for item in value]
    elif hasattr(value, "__dict__") and not hasattr(value, "_name_"):
        parts = [described(vars(value))]
    else:
        return ascii(value)
    return f"{type(value).__name__}({', '.join(parts)})"


def uncompiled(value):
    """The value. A call that gets here takes a side exit, as any does that raises with a cause."""
    try:
        raise ValueError from None
    except ValueError:
        return value


@dataclass
class Run:
    records: list
    error: str | None
    chains: list = field(repr=False)

    @property
    def stages(self):
        return [stage for chain in self.chains for stage in chain.stages.values()]

    @property
    def native_calls(self):
        return sum(stage.calls - stage.interpreted for stage in self.stages)

    @property
    def side_exits(self):
        return [site for stage in self.stages for site in stage.side_exits.elements()]

    @property
    def verdicts(self):
        return [verdict for chain in self.chains[-1:] for verdict in verdicts(chain.plan)]


@contextmanager
def native_chains():
    """Gathers those that start in this process."""
    chains, start = [], NativeChain.start
    with mock.patch.object(
        NativeChain, "start", lambda chain: (chains.append(chain), start(chain))
    ):
        yield chains


class _InTwoBatches(Source):
    emits_fresh_records = True

    def __init__(self, *batches):
        self.batches = batches

    def read(self, split, position):
        for batch in self.batches:
            yield batch, None


def sampled(env, records, count):
    """A stream for `compiling_once`, whose first records are its samples."""
    source = _InTwoBatches(records[:count], records[count:])
    return env.from_source(source, WatermarkStrategy.no_watermarks(), "records")


@contextmanager
def compiling_once(count):
    """After so many records, as a job that is not forced does, and not again for new types."""
    plan = Tier._plan

    def plan_if_sampled(tier):
        if isinstance(tier._chain, NativeChain) or tier._chain.records >= count:
            plan(tier)

    with (
        mock.patch.object(Tier, "_plan", plan_if_sampled),
        mock.patch.object(TypeProfile, "version", 0),
    ):
        yield


def run_on(tier, build, settings=None):
    """`build` takes an environment and returns a stream."""
    env = new_env({"execution.native-tier": tier, **(settings or {})})
    build(env).sink_to(_Notebook())
    _WRITTEN.clear()
    error = None
    with native_chains() as chains:
        try:
            env.execute("tiers")
        except JobExecutionError as failure:
            error = str(failure)
    return Run(list(_WRITTEN), error, chains)


def on_both_tiers(build, settings=None):
    """The native run, once it has given the same records, timestamps and error as the other."""
    expected, native = run_on("off", build, settings), run_on("always", build, settings)
    assert native.error == expected.error
    assert native.records == expected.records
    return native


def wholly_native(build, settings=None):
    """Likewise, for a job of which every operator between source and sink must compile."""
    run = on_both_tiers(build, settings)
    assert run.error is None
    assert run.records
    assert [each for each in run.verdicts[1:-1] if "is native" not in each] == []
    assert run.native_calls
    return run


def after_sampling(records, build, count=60):
    """`on_both_tiers`, where `build` takes the stream of these records."""
    with compiling_once(count):
        return on_both_tiers(lambda env: build(sampled(env, records, count)))

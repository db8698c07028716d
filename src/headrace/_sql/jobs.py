"""Turns bound statements into jobs of the DataStream API."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from headrace._sql.binder.inserts import BoundInsert
from headrace._sql.connectors.simple import as_row
from headrace._sql.data_types import type_information
from headrace._sql.external import to_python
from headrace._sql.lowering import sinks
from headrace._sql.lowering.lowerer import Lowerer
from headrace._sql.plan import EVENT_TIMES, Field, Plan
from headrace._sql.plan_text import tree_of
from headrace._sql.pruning import pruned
from headrace._sql.results import Result
from headrace._sql.settings import TableSettings
from headrace._sql.types import BIGINT, row_of
from headrace.common.job_client import JobClient
from headrace.datastream import DataStream, StreamExecutionEnvironment


@contextmanager
def _own_operators(env: StreamExecutionEnvironment) -> Iterator[None]:
    """As in Flink, a statement's job leaves alone the sinks that the script has added so far."""
    earlier, env._nodes = env._nodes, []
    try:
        yield
    finally:
        env._nodes = earlier


def add_inserts(
    env: StreamExecutionEnvironment, settings: TableSettings, inserts: Sequence[BoundInsert]
) -> tuple[Lowerer, list[BoundInsert]]:
    narrowed = [each._replace(plan=pruned(each.plan)) for each in inserts]
    lowerer = Lowerer(env, settings, [each.plan for each in narrowed])
    for each in narrowed:
        sinks.insert(lowerer, each)
    return lowerer, narrowed


def run_inserts(
    env: StreamExecutionEnvironment, settings: TableSettings, inserts: Sequence[BoundInsert]
) -> Callable[[], Result]:
    """Returns a function that starts the job."""
    with _own_operators(env):
        add_inserts(env, settings, inserts)
        nodes = env._nodes

    def start() -> Result:
        with _own_operators(env):
            env._nodes = nodes
            client = env.execute_async()
        if settings.waits_for_inserts:
            client.get_job_execution_result().result()
        fields = [Field(each.table.name, BIGINT) for each in inserts]
        return Result(fields, [(-1,) * len(fields)], client)

    return start


def run_query(
    env: StreamExecutionEnvironment, settings: TableSettings, plan: Plan
) -> Callable[[], Result]:
    """Returns a function that starts the job."""
    narrowed = pruned(plan)
    with _own_operators(env):
        data = Lowerer(env, settings, [narrowed]).stream(narrowed).data

    def start() -> Result:
        with _own_operators(env):
            rows = data.execute_and_collect()
        width = None if settings.is_batch else settings.column_width
        return Result(plan.fields, rows, JobClient(rows._job), streaming_width=width)

    return start


def explain(
    env: StreamExecutionEnvironment, settings: TableSettings, work: Plan | Sequence[BoundInsert]
) -> str:
    """Each step is shown with the kinds of change that it emits."""
    with _own_operators(env):
        if isinstance(work, Plan):
            roots = [("", pruned(work))]
            lowerer = Lowerer(env, settings, [roots[0][1]])
            lowerer.stream(roots[0][1])
        else:
            lowerer, inserts = add_inserts(env, settings, work)
            roots = [(f"Sink(table=[{each.table.name}])\n+- ", each.plan) for each in inserts]

    def changes(plan: Plan) -> str:
        stream = lowerer.lowered(plan)
        return "" if stream is None else f" changes=[{'I,UB,UA,D' if stream.updates else 'I'}]"

    trees = (
        head + "\n".join(tree_of(plan, changes, "   " * bool(head))).lstrip()
        for head, plan in roots
    )
    return "== Optimized Plan ==\n" + "\n\n".join(trees) + "\n"


def to_stream(
    env: StreamExecutionEnvironment,
    settings: TableSettings,
    plan: Plan,
    changes: str,
    key: Sequence[int] = (),
) -> DataStream:
    """A stream of named rows. `changes` is `inserts`, `upserts` or `all`."""
    narrowed = pruned(plan)
    lowerer = Lowerer(env, settings, [narrowed], feeds_streams=True)
    stream = lowerer.stream(narrowed)
    if changes == "inserts":
        stream.require_inserts("A plain data stream, unlike that of to_changelog_stream(),")
    elif changes == "upserts" and stream.updates and (key or stream.key is not None):
        stream = sinks.as_upserts(lowerer, narrowed, stream, key or sorted(stream.key or ()))
    times = [index for index, each in enumerate(plan.fields) if each.role in EVENT_TIMES]
    if len(times) == 1 and not settings.is_batch:
        stream = stream.timed_by(times[0])
    row = as_row(
        [to_python(each, uses_instants=True) for each in stream.columns], plan.names, stream.kind
    )
    data = stream.encoded(row, "To rows")
    return DataStream(
        env, data._origins, type_information(row_of(plan.names, plan.types)), data._node
    )

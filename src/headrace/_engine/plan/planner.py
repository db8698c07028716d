"""From the graph to a plan: validation, parallelism, chaining, and the pickling of functions."""

from typing import Any

from headrace._engine.core import options
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.security_keys import check_security
from headrace._engine.core.settings import Settings
from headrace._engine.core.sinks import DeliveryGuarantee
from headrace._engine.core.sources import Source
from headrace._engine.operators.assigner import IngestionTimeAssigner, WatermarkAssigner
from headrace._engine.operators.broadcast import BroadcastOperator
from headrace._engine.operators.inlining import as_expression
from headrace._engine.operators.sink import SinkOperator
from headrace._engine.operators.source import SourceOperator
from headrace._engine.operators.state_watch import Meaning
from headrace._engine.operators.window_join import SideKey
from headrace._engine.plan.graph import (
    Node,
    Origin,
    Partitioning,
    with_ancestors,
    with_ingestion_time,
)
from headrace._engine.plan.identity import is_stateful, operator_ids
from headrace._engine.plan.job_plan import (
    ChainPlan,
    EdgePlan,
    JobPlan,
    OperatorPlan,
    OperatorSettings,
)
from headrace._engine.plan.meaning import engine_states, shared_settings
from headrace._engine.plan.profiles import profiles_of
from headrace._engine.process.scripts import ScriptIdentity
from headrace._engine.state.backends import check_backend
from headrace._engine.state.declarations import declared
from headrace._engine.state.key_groups import DEFAULT_KEY_GROUPS
from headrace._engine.state.outlines import common_outline, declared_outline
from headrace._engine.state.serializer import Serializer, find_unpicklable

# Each operator may nest the fused loop one block deeper, and Python allows twenty.
_MAX_CHAIN_DEPTH = 14
_CATCH_UP_CHECKPOINT_MS = 60_000


def plan_job(name: str, nodes: list[Node], settings: Settings) -> tuple[JobPlan, Serializer]:
    """The plan, and a serializer that knows the script's own classes."""
    if not nodes:
        raise InvalidJobError(
            "the job has no operators: add a source and a sink, such as print(), before execute()"
        )
    check_backend(settings)
    check_security(settings)
    nodes, settings = with_ancestors(nodes), settings.copy()
    characteristic = settings[options.TIME_CHARACTERISTIC]
    if characteristic == "ingestion-time":
        nodes = with_ingestion_time(nodes)
    elif characteristic == "processing-time" and not settings.is_set(options.WATERMARK_INTERVAL):
        settings[options.WATERMARK_INTERVAL] = 0
    if settings[options.CATCH_UP]:
        _prepare_catch_up(settings)
    serializer = _serializer_with_migrations(settings)
    return Planner(nodes, settings, serializer).plan(name), serializer


def _prepare_catch_up(settings: Settings) -> None:
    """A catch-up run is one stretch of a streaming job that takes checkpoints."""
    if settings[options.RUNTIME_MODE] == "batch":
        raise InvalidJobError(
            f"--catch-up ({options.CATCH_UP.key}) needs STREAMING or AUTOMATIC mode, since a BATCH "
            "job has no checkpoint for the next run to go on from"
        )
    settings[options.RUNTIME_MODE] = "streaming"
    if settings[options.CHECKPOINT_INTERVAL] <= 0:
        settings[options.CHECKPOINT_INTERVAL] = _CATCH_UP_CHECKPOINT_MS


def _serializer_with_migrations(settings: Settings) -> Serializer:
    migrations, settings.migrations = settings.migrations, {}
    serializer = Serializer(migrations=migrations)
    for name, function in migrations.items():
        try:
            serializer.learn_classes(function)
        except Exception as error:
            raise InvalidJobError(
                f"the migration of {name} cannot be sent to workers: {error}"
            ) from None
    return serializer


def _meaning_of(node: Node) -> Meaning:
    if not node.keyed:
        return Meaning()
    key_type = declared(common_outline([declared_outline(o.key_type) for o in node.origins]))
    states = engine_states(node.operator, node.value_type)
    return Meaning(key_type, states, shared_settings(node.operator))


class Planner:
    def __init__(self, nodes: list[Node], settings: Settings, serializer: Serializer) -> None:
        self._serializer = serializer
        self._nodes = nodes
        self._settings = settings
        self._ids = operator_ids(nodes)
        self._profiles = profiles_of(nodes, self._ids)
        self._sources = {
            n: n.operator.source for n in nodes if isinstance(n.operator, SourceOperator)
        }
        self._sinks = {n: n.operator.sink for n in nodes if isinstance(n.operator, SinkOperator)}
        self._batch_mode = self._choose_batch_mode()
        self._chains: list[ChainPlan] = []
        self._edges: list[EdgePlan] = []
        self._places: dict[Node, tuple[ChainPlan, int]] = {}
        self._timed: set[Node] = set()
        self._split_sources: dict[Node, Source] = dict(self._sources)

    def plan(self, name: str) -> JobPlan:
        self._describe_job_to_sinks()
        operators = {self._ids[node]: self._plan_operator(node) for node in self._nodes}
        strategies = [
            n.operator.strategy for n in self._nodes if isinstance(n.operator, WatermarkAssigner)
        ]
        return JobPlan(
            name,
            self._settings,
            self._batch_mode,
            any(strategy._idle_timeout_ms for strategy in strategies),
            operators,
            self._edges,
            self._chains,
            self._serializer.table(),
            {self._ids[node]: source for node, source in self._sources.items()},
            {self._ids[node]: sink for node, sink in self._sinks.items()},
            script_digest=script.digest if (script := ScriptIdentity.of_this_script()) else "",
        )

    def _describe_job_to_sinks(self) -> None:
        guarantee = DeliveryGuarantee.NONE
        if self._settings[options.CHECKPOINT_INTERVAL] > 0:
            mode = self._settings[options.CHECKPOINT_MODE]
            guarantee = DeliveryGuarantee[mode.upper().replace("-", "_")]
        is_bounded = all(source.is_bounded() for source in self._sources.values())
        for sink in self._sinks.values():
            # A user's sink may be a frozen dataclass.
            vars(sink).update(_job_guarantee=guarantee, _is_job_bounded=is_bounded)

    def _choose_batch_mode(self) -> bool:
        mode = self._settings[options.RUNTIME_MODE]
        unbounded = [node.name for node, source in self._sources.items() if not source.is_bounded()]
        if mode == "batch" and unbounded:
            raise InvalidJobError(
                f"BATCH mode needs bounded input, but {unbounded[0]!r} is not: use STREAMING or "
                "AUTOMATIC"
            )
        return mode != "streaming" and not unbounded

    def _parallelism(self, node: Node) -> int:
        if node.parallelism:
            return node.parallelism
        if leader := node.part_of or node.parallelism_of:
            return self._parallelism(leader)
        return self._settings[options.PARALLELISM]

    def _plan_operator(self, node: Node) -> OperatorPlan:
        if is_stateful(node) and node.uid is None and not self._settings[options.AUTO_UIDS]:
            raise InvalidJobError(f"automatic uids are off, but {node.name!r} has no uid()")
        if node.formerly and node.uid is None:
            raise InvalidJobError(
                f"{node.name!r} has formerly({node.formerly!r}), so it also needs a uid(), by "
                "which later checkpoints know it"
            )
        parallelism = self._parallelism(node)
        chosen = node.max_parallelism or max(self._settings[options.MAX_PARALLELISM], 0)
        key_groups = chosen or max(DEFAULT_KEY_GROUPS, parallelism)
        if parallelism > key_groups:
            raise InvalidJobError(
                f"{node.name!r} has parallelism {parallelism}, above its maximum of {key_groups}"
            )
        if node.operator.makes_timestamps or any(o.node in self._timed for o in node.origins):
            self._timed.add(node)
        self._follow_splits(node)
        chained = self._place_in_chain(node)

        selectors = {}
        for input_index, origins in enumerate(node.inputs):
            for origin in origins:
                edge = self._plan_edge(origin, node, input_index, chained)
                self._edges.append(edge)
                if node.keyed and edge.partitioning is Partitioning.HASH and not edge.ships_keys:
                    selectors[input_index] = origin.key_selector
        return OperatorPlan(
            self._ids[node],
            f"{node.part_of.name} (watermarks)" if node.part_of else node.name,
            node.description,
            node.operator.kind,
            parallelism,
            key_groups,
            bool(chosen),
            node.keyed,
            node.operator.get_location(),
            self._operator_settings(node),
            self._pickle(node, (node.operator, node.converts_to, selectors)),
            any(isinstance(origin.key_selector, SideKey) for origin in node.origins),
            self._profiles[node],
            _meaning_of(node),
            node.formerly,
            self._pickle(node, node.migrations) if node.migrations else b"",
            self._ids[node],
        )

    def _operator_settings(self, node: Node) -> OperatorSettings:
        return OperatorSettings(
            node.parallelism,
            self._ids[node.parallelism_of] if node.parallelism_of else None,
            self._ids[node.part_of] if node.part_of else None,
            node.max_parallelism,
            node.uid,
            node.starts_chain,
            node.ends_chain,
            node.exactly_once,
        )

    def _partitioning(self, origin: Origin, node: Node) -> Partitioning:
        ours, theirs = self._parallelism(node), self._parallelism(origin.node)
        if origin.partitioning is Partitioning.FORWARD and ours != theirs:
            raise InvalidJobError(
                f"forward() cannot go from {origin.node.name!r} at parallelism {theirs} to "
                f"{node.name!r} at {ours}: use rebalance()"
            )
        default = Partitioning.FORWARD if ours == theirs else Partitioning.REBALANCE
        return origin.partitioning or default

    def _follow_splits(self, node: Node) -> None:
        """Note which nodes still see their source's records split by split."""
        source = None
        if len(node.origins) == 1 and node.operator.is_stateless_forward and not node.keyed:
            origin = node.origins[0]
            if self._partitioning(origin, node) is Partitioning.FORWARD:
                source = self._split_sources.get(origin.node)
        if source:
            self._split_sources[node] = source
        if isinstance(node.operator, WatermarkAssigner):
            node.operator.per_split = (
                source is not None
                and (node.part_of is not None or source.is_bounded())
                and not source.splits_in_time_order
                and not isinstance(node.operator, IngestionTimeAssigner)
            )

    def _sorts_input(self, node: Node) -> bool:
        by_time = node.keyed and any(origin.node in self._timed for origin in node.origins)
        return self._batch_mode and (by_time or isinstance(node.operator, BroadcastOperator))

    def _can_chain(self, node: Node) -> bool:
        if node.part_of:
            return True
        if len(node.origins) != 1 or not self._settings[options.CHAINING]:
            return False
        origin = node.origins[0]
        partitioning = self._partitioning(origin, node)
        # Between two single subtasks there is only one way to go.
        single = self._parallelism(node) == self._parallelism(origin.node) == 1
        return (
            (partitioning is Partitioning.FORWARD or single)
            and partitioning is not Partitioning.CUSTOM
            and not (node.starts_chain or node.operator.starts_chain or self._sorts_input(node))
            and not (origin.node.part_of or origin.node).ends_chain
            and node.exactly_once is None
            and self._places[origin.node][1] < _MAX_CHAIN_DEPTH
        )

    def _place_in_chain(self, node: Node) -> bool:
        chained = self._can_chain(node)
        if chained:
            chain, depth = self._places[node.origins[0].node]
        else:
            exactly_once = node.exactly_once
            if exactly_once is None:
                exactly_once = self._settings[options.CHECKPOINT_MODE] == "exactly-once"
            chain, depth = ChainPlan([], exactly_once, self._sorts_input(node)), 0
            self._chains.append(chain)
        chain.operators.append(self._ids[node])
        self._places[node] = chain, depth + 1
        return chained

    def _plan_edge(self, origin: Origin, node: Node, input_index: int, chained: bool) -> EdgePlan:
        partitioning = self._partitioning(origin, node)
        # A plain expression is cheaper to work out again than to send. Any other selector runs
        # once, since it might not give the same key twice.
        ships_keys = (
            node.keyed
            and not chained
            and origin.key_selector is not None
            and as_expression(origin.key_selector.get_key, ["record"]) is None
        )
        return EdgePlan(
            len(self._edges),
            self._ids[origin.node],
            origin.tag,
            self._ids[node],
            input_index,
            partitioning,
            origin.partitioning is not None,
            chained,
            origin.node in self._timed,
            ships_keys,
            self._pickle(node, (origin.key_selector, origin.partitioner)),
        )

    def _pickle(self, node: Node, value: Any) -> bytes:
        try:
            return self._serializer.ship(value)
        except Exception as error:
            path, culprit = find_unpicklable(value, "the function")
            raise InvalidJobError(
                f"the operator {node.name!r} cannot be sent to workers: {path} is a "
                f"{type(culprit).__name__}, which cannot be pickled ({error}). Create it in the "
                "open() method of a function class instead"
            ) from None

"""A job as workers run it: operators, the edges between them, and chains. Plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from headrace._engine.checkpoint.metadata import Metadata, OperatorState, Profile, SubtaskState
from headrace._engine.checkpoint.writing import TaskPart
from headrace._engine.core import options
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.settings import Settings
from headrace._engine.core.sinks import Sink
from headrace._engine.core.sources import Source
from headrace._engine.operators.client_sinks import CollectSink, PrintSink
from headrace._engine.operators.sink import SinkOperator
from headrace._engine.operators.sink_function import SinkFunctionOperator
from headrace._engine.operators.state_watch import Meaning
from headrace._engine.plan.graph import Partitioning
from headrace._engine.process.scripts import ScriptIdentity


@dataclass
class OperatorSettings:
    """What the script has said of an operator, so that it can be planned at another parallelism."""

    parallelism: int | None
    parallelism_of: str | None
    part_of: str | None
    max_parallelism: int | None
    uid: str | None
    starts_chain: bool
    ends_chain: bool
    exactly_once: bool | None


@dataclass
class OperatorPlan:
    """`pickled` holds the operator, the type it converts to, and its key selectors."""

    operator_id: str
    name: str
    description: str | None
    kind: str
    parallelism: int
    key_groups: int
    key_groups_are_chosen: bool
    keyed: bool
    location: str | None
    settings: OperatorSettings
    pickled: bytes
    joins_a_union: bool = False
    """Whether it is a window join, which has both its sides on one input."""
    profile: Profile = field(default_factory=Profile)
    meaning: Meaning = field(default_factory=Meaning)
    formerly: str | None = None
    """The saved operator whose state it takes, if the script names one."""
    migrations: bytes = b""
    """A pickled list of the migrations of its states, if it has any."""
    first_id: str = ""
    """The id that it had before any change to the job. A sink names its output by it."""

    def saved_as(self, subtasks: list[SubtaskState]) -> OperatorState:
        """The operator in a checkpoint. One record in any subtask confirms what was expected."""
        expected = subtasks[0].expected if all(each.expected for each in subtasks) else None
        first_id = None if self.first_id == self.operator_id else self.first_id
        described = self.name, self.kind, self.key_groups, self.location
        return OperatorState(*described, subtasks, {}, self.profile, first_id, expected)


@dataclass
class EdgePlan:
    """`pickled` holds the key selector and the partitioner."""

    number: int
    source: str
    tag: OutputTag | None
    target: str
    input_index: int
    partitioning: Partitioning
    is_partitioning_chosen: bool
    chained: bool
    timed: bool
    ships_keys: bool
    pickled: bytes

    def receivers(self, sender: int, senders: int, receivers: int) -> range:
        """The subtasks to which one sending subtask has a channel."""
        if self.partitioning is Partitioning.FORWARD:
            return range(sender, sender + 1)
        if self.partitioning is Partitioning.RESCALE:
            first = sender * receivers // senders
            return range(first, max((sender + 1) * receivers // senders, first + 1))
        return range(receivers)


@dataclass
class ChainPlan:
    """`sorts_input` is for BATCH mode: the task holds its input until that has ended."""

    operators: list[str]
    exactly_once: bool
    sorts_input: bool

    @property
    def head(self) -> str:
        return self.operators[0]


@dataclass
class JobPlan:
    name: str
    settings: Settings
    batch_mode: bool
    uses_idleness: bool
    operators: dict[str, OperatorPlan]
    edges: list[EdgePlan]
    chains: list[ChainPlan]
    classes: bytes
    # The script's own objects, for the supervisor. They do not travel to workers.
    sources: dict[str, Source] = field(default_factory=dict)
    sinks: dict[str, Sink] = field(default_factory=dict)
    is_counted: bool = False
    """Whether each operator's records are counted, for somebody who watches."""
    script: ScriptIdentity | None = None
    """Set if the job has no name but its script's."""
    script_digest: str = ""

    def metadata(
        self,
        checkpoint_id: int,
        timestamp: int,
        is_drained: bool,
        parts: Sequence[TaskPart],
    ) -> Metadata:
        """That of a checkpoint with these parts, which are in the order of their subtasks."""
        operators = {
            key: operator.saved_as(subtasks)
            for key, operator in self.operators.items()
            if (subtasks := [part.states[key] for part in parts if key in part.states])
        }
        files = {name: summary for part in parts for name, summary in part.files.items()}
        known = self.script_digest, list(self.settings[options.DROP_STATE])
        return Metadata(checkpoint_id, self.name, timestamp, is_drained, files, operators, *known)

    @property
    def workers(self) -> int:
        """Worker i runs subtask i of every chain."""
        return max(operator.parallelism for operator in self.operators.values())

    @property
    def is_checkpointing(self) -> bool:
        return self.settings[options.CHECKPOINT_INTERVAL] > 0 and not self.batch_mode

    @property
    def commit_interval_ms(self) -> int | None:
        """How often sources want to commit their positions in a job that takes no checkpoints."""
        asked = (each.get_commit_interval() for each in self._phases())
        return None if self.batch_mode else min(filter(None, asked), default=None)

    @property
    def collects(self) -> bool:
        return any(isinstance(sink, CollectSink) for sink in self.sinks.values())

    @property
    def sink_ids(self) -> list[str]:
        """Also of sink functions, which a supervisor on Ray does not have in `sinks`."""
        kinds = SinkOperator.kind, SinkFunctionOperator.kind
        return [key for key, operator in self.operators.items() if operator.kind in kinds]

    @property
    def publishes(self) -> bool:
        """Whether any output goes further than the script."""
        local = CollectSink, PrintSink
        return not all(isinstance(self.sinks.get(key), local) for key in self.sink_ids)

    @property
    def is_tied_to_script(self) -> bool:
        return any(each.needs_script_process for each in self._phases())

    def _phases(self) -> list[Source]:
        return [
            each for source in self.sources.values() for each in source.get_phases() or [source]
        ]

    def upstream_of(self, operator_id: str) -> set[str]:
        """The operator, and all from which records can reach it."""
        upstream = {operator_id}
        for edge in reversed(self.edges):
            if edge.target in upstream:
                upstream.add(edge.source)
        return upstream

    def tasks(self) -> set[tuple[int, int]]:
        """Each as the chain's number and the subtask."""
        return {
            (number, subtask)
            for number, chain in enumerate(self.chains)
            for subtask in range(self.operators[chain.head].parallelism)
        }

    def chain_name(self, chain: ChainPlan) -> str:
        return " -> ".join(self.operators[each].name for each in chain.operators)

    def for_worker(self, worker: int) -> "JobPlan":
        operators = {
            key: each if worker < each.parallelism else replace(each, pickled=b"")
            for key, each in self.operators.items()
        }
        return replace(self, operators=operators, sources={}, sinks={})

"""The graph that a script builds, call by call."""

import itertools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from types import FrameType
from typing import Any

from headrace._engine.core.functions import KeySelector, Partitioner
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.operators.assigner import IngestionTimeAssigner
from headrace._engine.operators.base import Operator

_NUMBERS = itertools.count()


class Partitioning(Enum):
    FORWARD = "forward"
    REBALANCE = "rebalance"
    RESCALE = "rescale"
    SHUFFLE = "shuffle"
    BROADCAST = "broadcast"
    GLOBAL = "global"
    HASH = "hash"
    CUSTOM = "custom"


@dataclass(frozen=True)
class Origin:
    """One output of a node, and how its records are dealt out. A union is several origins."""

    node: "Node"
    tag: OutputTag | None = None
    partitioning: Partitioning | None = None
    key_selector: KeySelector | None = None
    partitioner: Partitioner | None = None
    key_type: TypeInformation | None = None


@dataclass(frozen=True)
class StateMigration:
    """What becomes of one saved state of an operator."""

    name: str
    new_name: str
    convert: Callable[[Any], Any] | None
    version: int

    @property
    def label(self) -> str:
        return f"{self.name} to {self.new_name}, version {self.version}"


def _place_in_script() -> str:
    frame: FrameType | None = sys._getframe(2)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] == "headrace":
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno}" if frame else ""


@dataclass(eq=False)
class Node:
    """An operator, and what the script has said about it."""

    operator: Operator
    name: str
    inputs: list[tuple[Origin, ...]]
    converts_to: TypeInformation | None = None
    keyed: bool = False
    parallelism: int | None = None
    parallelism_of: "Node | None" = None
    """The node whose parallelism this one has, unless it is given its own."""
    non_parallel: bool = False
    max_parallelism: int | None = None
    uid: str | None = None
    part_of: "Node | None" = None
    """The source whose watermarks this node makes. To the user the two are one operator."""
    description: str | None = None
    starts_chain: bool = False
    ends_chain: bool = False
    exactly_once: bool | None = None
    is_named: bool = False
    """Whether the script gave it its name."""
    value_type: TypeInformation | None = None
    """What the job declares for its accumulators or its running results."""
    formerly: str | None = None
    migrations: list[StateMigration] = field(default_factory=list)
    place: str = field(default_factory=_place_in_script)
    number: int = field(default_factory=_NUMBERS.__next__)

    @property
    def origins(self) -> list[Origin]:
        return [origin for origins in self.inputs for origin in origins]


def with_ancestors(nodes: list[Node]) -> list[Node]:
    """In order of creation, which puts every node behind its inputs."""
    found, waiting = set(nodes), list(nodes)
    while waiting:
        for origin in waiting.pop().origins:
            if origin.node not in found:
                found.add(origin.node)
                waiting.append(origin.node)
    return sorted(found, key=lambda node: node.number)


def with_ingestion_time(nodes: list[Node]) -> list[Node]:
    """A copy of the graph in which each source without a strategy stamps its records."""
    has_strategy = {node.part_of for node in nodes}
    copies: dict[Node | None, Node] = {}
    outputs: dict[Node, Node] = {}
    graph = []

    def copied(origin: Origin) -> Origin:
        return replace(origin, node=(copies[origin.node] if origin.tag else outputs[origin.node]))

    for node in nodes:
        copy = copies[node] = outputs[node] = replace(
            node,
            inputs=[tuple(map(copied, each)) for each in node.inputs],
            parallelism_of=copies.get(node.parallelism_of),
            part_of=copies.get(node.part_of),
        )
        graph.append(copy)
        if not node.inputs and node not in has_strategy:
            outputs[node] = Node(IngestionTimeAssigner(), "", [(Origin(copy),)], part_of=copy)
            graph.append(outputs[node])
    return graph

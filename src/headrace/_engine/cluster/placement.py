"""Room for the workers, as a placement group with a bundle for each.

A search is a generator that the supervisor's questions drive, so the supervisor never waits for it.
A group that cannot be placed is left pending, which is what Ray's autoscaler acts on.
"""

import math
import os
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from headrace._engine.cluster.connection import ray
from headrace._engine.cluster.nodes import Nodes, Resources
from headrace._engine.core import options
from headrace._engine.core.log import count_of, log
from headrace._engine.core.settings import Settings

T = TypeVar("T")
Search = Generator[None, None, T]

_PATIENCE_SECONDS = 2
_STEP_SECONDS = 0.04
_IDLE_STEP_SECONDS = 0.5


class Group(NamedTuple):
    handle: Any
    nodes: list[str]
    """By worker."""


def needs_of_worker(settings: Settings) -> Resources:
    needs = {
        "CPU": settings[options.RAY_CPUS],
        "GPU": settings[options.RAY_GPUS],
        "memory": settings[options.RAY_MEMORY],
        **settings[options.RAY_RESOURCES],
    }
    return {name: amount for name, amount in needs.items() if amount}


def release_groups(job_id: str) -> None:
    """Ray keeps those of a dead coordinator for as long as its client lives."""
    for each in ray.util.placement_group_table().values():
        if each["name"].startswith(f"headrace-{job_id}-") and each["state"] != "REMOVED":
            with suppress(ValueError):  # it has gone meanwhile
                ray.util.remove_placement_group(ray.util.get_placement_group(each["name"]))


class Placement:
    def __init__(self, job_id: str, needs: Resources, nodes: Nodes) -> None:
        self.shortage: str | None = None
        self.group: Group | None = None
        self.needs = needs
        self._job_id = job_id
        self._nodes = nodes
        self._question: tuple[int, ...] = ()
        self._search: Search[Any] | None = None
        self._next_step = 0.0

    def reserve(self, most: int, least: int) -> int | None:
        size: int | None = self._step((most, least), self._place(most, least))
        return size

    def has_room_for(self, more: int) -> bool:
        return bool(self._step((more,), self._scout(more)))

    def forget(self) -> None:
        """The question that was open no longer matters."""
        if self._search:
            self._search.close()
        self._question, self._search, self.shortage = (), None, None

    def _step(self, question: tuple[int, ...], new_search: Search[Any]) -> Any:
        if question != self._question:
            self.forget()
            self._question, self._search, self._next_step = question, new_search, 0
        if self._search and (now := time.monotonic()) >= self._next_step:
            self._next_step = now + (_IDLE_STEP_SECONDS if self.shortage else _STEP_SECONDS)
            try:
                next(self._search)
            except StopIteration as end:
                self.forget()
                return end.value
        return None

    def _place(self, most: int, least: int) -> Search[int]:
        if group := self.group:
            if len(group.nodes) == most and (yield from self._is_sound(group.handle)):
                self.group = Group(group.handle, _nodes_of(group.handle))
                return most
            self.group = None
            ray.util.remove_placement_group(group.handle)
        room = self._nodes.room(self.needs)
        unfit = self._nodes.unfit(room)
        size = int(min(most, sum(n for node, n in room.items() if node not in unfit)))
        while not self.group and size > least:
            self.group = yield from self._obtain(size, _PATIENCE_SECONDS)
            size -= 1
        self.group = self.group or (yield from self._await(least, count_of(least, "worker")))
        return len(self.group.nodes)

    def _scout(self, more: int) -> Search[bool]:
        group = yield from self._await(more, count_of(more, "more worker"))
        ray.util.remove_placement_group(group.handle)
        return True

    def _await(self, size: int, workers: str) -> Search[Group]:
        if group := (yield from self._obtain(size, _PATIENCE_SECONDS)):
            return group
        needs = ", ".join(f"{amount:.12g} {name}" for name, amount in self.needs.items())
        self.shortage = f"room on the cluster for {workers}, each with {needs}"
        log.warning("waiting for %s", self.shortage)
        while not (group := (yield from self._obtain(size, math.inf))):
            yield
        return group

    def _obtain(self, size: int, patience_seconds: float) -> Search[Group | None]:
        deadline, group = time.monotonic() + patience_seconds, None
        while not group and time.monotonic() < deadline:
            unfit = self._unfit()
            selector = {"ray.io/node-id": f"!in({','.join(unfit)})"}
            handle = ray.util.placement_group(
                [self.needs] * size,
                "SPREAD",
                f"headrace-{self._job_id}-{os.urandom(4).hex()}",
                bundle_label_selector=[selector] * size if unfit else None,
            )
            try:
                while not _nodes_of(handle) and time.monotonic() < deadline:
                    yield
                    if self._unfit() != unfit:
                        break
                if (yield from self._is_sound(handle)):
                    group = Group(handle, _nodes_of(handle))
            finally:
                if not group:
                    ray.util.remove_placement_group(handle)
        return group

    def _unfit(self) -> set[str]:
        return self._nodes.unfit(self._nodes.room(self.needs))

    def _is_sound(self, handle: Any) -> Search[bool]:
        while nodes := _nodes_of(handle):
            verdicts = set(map(self._nodes.is_fit, nodes))
            if False in verdicts or None not in verdicts:
                return False not in verdicts
            yield
        return False


def _nodes_of(handle: Any) -> list[str]:
    """None unless every bundle has one."""
    table = ray.util.placement_group_table(handle)
    placed = sorted(table["bundles_to_node_id"].items()) if table["state"] == "CREATED" else []
    return [node for _, node in placed]

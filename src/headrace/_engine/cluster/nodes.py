"""Which of the cluster's nodes can take a worker.

Ray takes many seconds to call a node dead, and longer if it is only frozen. So a node on which
a worker was lost is left out until it has answered again.
"""

import io
import math
import os
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace

from headrace._engine.cluster.connection import ray
from headrace._engine.cluster.node import Checklist, find_fault
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.log import log
from headrace._engine.storage.uris import storage_for

Resources = dict[str, float]

_SUSPECT_SECONDS = 2
_RECHECK_SECONDS = 5
_START_SECONDS = 20
_LOST = "does not answer"

_find_fault = ray.remote(num_cpus=0, max_retries=0)(find_fault)


@dataclass
class _Check:
    patience_seconds: float
    began: float = field(default_factory=time.monotonic)
    fault: Future[str | None] = field(default_factory=Future)
    has_been_told: bool = False


class Nodes:
    def __init__(self, checklist: Checklist, checkpoint_folder: str | None) -> None:
        self._checklist = checklist
        self._folder = checkpoint_folder
        self._storage = storage_for(checkpoint_folder) if checkpoint_folder else None
        self._checks: dict[str, _Check] = {}
        self._addresses: dict[str, str] = {}

    def room(self, needs: Resources) -> dict[str, float]:
        """How many such processes each live node would hold, if it were empty."""
        live = [node for node in ray.nodes() if node["Alive"]]
        self._addresses |= {node["NodeID"]: node["NodeManagerAddress"] for node in live}
        return {
            node["NodeID"]: min(
                (int(node["Resources"].get(name, 0) / need + 1e-9) for name, need in needs.items()),
                default=math.inf,
            )
            for node in live
        }

    def address(self, node: str) -> str:
        return self._addresses.get(node, node[:8])

    def name(self, node: str) -> str:
        return f"the node {self.address(node)} ({node[:8]})"

    def require_fit(self, *kinds_of_needs: Resources) -> None:
        """At the start: raises if any node that might run one of these has a fault."""
        nodes = {node for needs in kinds_of_needs for node, n in self.room(needs).items() if n}
        faults = {node: self._check(node, math.inf).fault for node in sorted(nodes)}
        wait(faults.values(), _START_SECONDS)
        for node, fault in faults.items():
            if fault.done() and fault.result() not in (None, _LOST):
                raise InvalidJobError(f"{self.name(node)} {fault.result()}")

    def suspect(self, node: str) -> None:
        self._check(node, _SUSPECT_SECONDS)

    def is_fit(self, node: str) -> bool | None:
        """None while that is being found out."""
        check = self._checks.get(node) or self._check(node, math.inf)
        age = time.monotonic() - check.began
        if not check.fault.done():
            return None if age < check.patience_seconds else False
        if not (fault := check.fault.result()):
            return True
        if fault != _LOST and not check.has_been_told:
            log.warning("%s is left out, since it %s", self.name(node), fault)
            check.has_been_told = True
        if age > _RECHECK_SECONDS:
            self._check(node, 0).has_been_told = check.has_been_told
        return False

    def unfit(self, among: dict[str, float]) -> set[str]:
        return {node for node in among if node in self._checks and self.is_fit(node) is False}

    def _check(self, node: str, patience_seconds: float) -> _Check:
        check = self._checks[node] = _Check(patience_seconds)
        threading.Thread(
            target=lambda: check.fault.set_result(self._examine(node)), daemon=True
        ).start()
        return check

    def _examine(self, node: str) -> str | None:
        if not (storage := self._storage):
            return self._ask(node, None)
        marker = f"{self._folder}/.probe-{os.urandom(8).hex()}"
        try:
            storage.write_durably(marker, io.BytesIO(), 0)
            return self._ask(node, marker)
        except Exception as error:  # whoever waits for the verdict must get one
            return f"cannot be checked while the checkpoint folder cannot be written: {error}"
        finally:
            with suppress(Exception):
                storage.delete(marker)

    def _ask(self, node: str, marker: str | None) -> str | None:
        place = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
        task = _find_fault.options(scheduling_strategy=place)
        try:
            fault: str | None = ray.get(task.remote(replace(self._checklist, marker=marker)))
        except ray.exceptions.RayTaskError as error:
            return f"cannot run headrace: {str(error.cause).splitlines()[-1]}"
        except ray.exceptions.RuntimeEnvSetupError as error:
            return f"cannot install the requirements: {error}"
        except ray.exceptions.RayError:
            return _LOST
        return fault

"""Which tier each worker of each attempt runs on, and a count of what then ran natively."""

import math
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

from headrace._engine.core import options
from headrace._engine.native.chain import NativeChain
from headrace._engine.native.tier import Tier
from headrace._engine.worker.tiering import Tiering

INTERPRETED, NATIVE, MIXED = "interpreted", "native", "mixed"
_LATEST_START_SECONDS = 0.15
_NEW_PLAN_SHARE = 0.03


class Tiers:
    """An attempt is wholly interpreted, wholly native or mixed, and never as the one before it.

    In a mixed attempt each worker compiles at a time of its own, or never, and now and then plans
    anew. State then moves between the tiers while the job runs, and rows meet the interpreter.
    """

    def __init__(self, world):
        self._world, self._rng = world, world.rng
        self._kind = None
        self._starts = {}
        """When each worker's process may compile."""
        self._mixed = set()
        self._stages = []
        self._happened = Counter()

    @property
    def happened(self):
        calls = Counter()
        for stage in self._stages:
            calls[f"native call in {type(stage).__name__}"] += stage.calls - stage.interpreted
            calls["interpreted call in a stage with state"] += stage.interpreted * stage.has_state
            store = getattr(stage, "store", None)
            calls["sweep of a typed table"] += len(store._sweeps) if store else 0
        return self._happened + calls

    @property
    def has_run_natively(self):
        return any(stage.calls > stage.interpreted for stage in self._stages)

    def begin_attempt(self, deployments, processes, native_by):
        """Until a stage has run, every worker compiles by the time `native_by` at the latest."""
        before = self._kind
        self._kind = self._rng.choice([k for k in (INTERPRETED, NATIVE, MIXED) if k != before])
        self._world.note(f"the attempt is {self._kind}")
        if deployments[0].checkpoint:
            self._happened[f"restore from {before} to {self._kind}"] += 1
        for deployment, process in zip(deployments, processes, strict=True):
            start = math.inf if self._kind == INTERPRETED else 0
            if self._kind == MIXED:
                later = self._world.now + self._rng.uniform(0, _LATEST_START_SECONDS)
                start = self._rng.choice([0, later, later, math.inf])
                self._mixed.add(process)
            self._starts[process] = start if self.has_run_natively else min(start, native_by)
            mode = "off" if self._starts[process] == math.inf else "always"
            deployment.plan.settings[options.NATIVE_TIER] = mode

    @contextmanager
    def in_control(self):
        world = self._world
        chain_for, needs_plan, start = Tiering.chain_for, Tier._needs_new_plan, NativeChain.start

        def chain_once_started(tiering, chain, *rest):
            is_early = world.now < self._starts[world.running] < math.inf
            return chain if is_early else chain_for(tiering, chain, *rest)

        def needs_plan_by_chance(tier, chain):
            is_chosen = world.running in self._mixed and self._rng.random() < _NEW_PLAN_SHARE
            self._happened["new plan"] += is_chosen
            return needs_plan(tier, chain) or is_chosen

        def start_and_note(chain):
            self._stages += chain.stages.values()
            start(chain)

        with (
            patch.object(Tiering, "chain_for", chain_once_started),
            patch.object(Tier, "_needs_new_plan", needs_plan_by_chance),
            patch.object(NativeChain, "start", start_and_note),
        ):
            yield

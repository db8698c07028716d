"""One task's way through the tiers: sampling, compiling, and planning anew when that went badly.

The task's thread samples and plans, since both look at the operators. Machine code is then made on
a thread of its own, while the interpreter goes on with the records.

- Nothing of a plan takes effect until its chain is started, between two batches, so a plan that is
  never started does no harm. What the plan assumed may have changed by then, which its stages check
  as they do before every batch.
- A running chain gives all its state back to the interpreter before the next plan is made.
- A new plan is made if a stage was deoptimised, or if new samples promise a better one. A stage is
  banned from later plans if it takes too many side exits, or if its chain has become slower.
- The number of plans is limited, so a job whose types keep changing ends up interpreted.
- An error while planning or compiling only leaves the chain interpreted, unless the tier is forced.
"""

import math
import time
from collections import deque
from concurrent.futures import Future, wait
from statistics import median

from headrace._engine.core.elements import Batch
from headrace._engine.core.log import log
from headrace._engine.core.parsing import Packed
from headrace._engine.native.chain import NativeChain, SamplingChain
from headrace._engine.native.compiler.json_values import UNSAMPLED
from headrace._engine.native.hazards import Part
from headrace._engine.native.planning import Origin, TypeProfile, reason
from headrace._engine.native.report import verdict, verdicts
from headrace._engine.native.stages.stage import Stage
from headrace._engine.operators.chain import Chain, Link
from headrace._engine.operators.source import SourceOperator
from headrace._engine.process.threads import on_new_thread

# Sampling ends at whichever comes first. A later plan provides for what the samples missed.
_SAMPLED_RECORDS, _SAMPLING_SECONDS = 512, 0.1
_MAX_PLANS = 6
_INSTRUCTIONS_PER_PLAN = 40_000
"""A plan counts once more against `_MAX_PLANS` for each so many, which bounds all compiling."""
_TOO_MANY_PLANS = "its chain has used up its budget for compiling"
_PAUSE_SECONDS = 0.1
"""How long records wait for machine code. What comes from the cache is mostly there by then."""
_COMPILER_SHARE, _LONGEST_TURN_SECONDS = 4, 0.02
"""After that pause, the compiler's thread gets so many times the processor time of the records."""
_REVIEW_SECONDS = 0.1
_TRIAL_SECONDS = 0.5
_TRIAL_STEPS = 64
# An operator that had no samples is worth a new plan once it has had so many records, or so much
# of the chain's time.
_MANY_RECORDS, _FED_SECONDS = 20_000, 0.2
# The share of calls that may take a side exit before the interpreter alone would be as fast.
_MAX_SIDE_EXITS, _MAX_SIDE_EXITS_WITH_STATE = 0.2, 0.03
_QUICK_PACE = 10e-6
"""A chain that is slower than this can afford more side exits, whose cost does not grow with it."""
# A stage starts with credit for so many side exits, or for fewer that take the interpreter so long.
_TOLERATED_SIDE_EXITS, _TOLERATED_SECONDS = 1000, 1
_MAX_SAVED_SIDE_EXITS = 50_000


class _SideExitAllowance:
    """Counts how many more calls of a stage may take a side exit.

    Each call earns a share of one. The savings are capped, so that a long calm start cannot hide a
    later stretch of side exits.
    """

    def __init__(self, stage: Stage, pace: float | None) -> None:
        share = _MAX_SIDE_EXITS_WITH_STATE if stage.has_state else _MAX_SIDE_EXITS
        self._stage, self._share = stage, min(share * max((pace or 0) / _QUICK_PACE, 1), 0.9)
        self._left: float = min(_TOLERATED_SIDE_EXITS, _TOLERATED_SECONDS / (pace or _QUICK_PACE))
        self._earned = 0.0

    def is_spent(self, is_forced: bool = False) -> bool:
        """Whether the stage has overdrawn its allowance.

        A forced tier counts only the cost of converting state, which can grow without end.
        """
        cost = self._stage.conversion_cost + (0 if is_forced else self._stage.interpreted)
        earned = self._share * self._stage.calls - cost
        self._left = min(self._left + earned - self._earned, _MAX_SAVED_SIDE_EXITS)
        self._earned = earned
        return self._left < 0


class Tier:
    """Chooses the chain that runs each batch. A forced tier compiles whether or not that pays.

    A *pace* is a step's processor time for each record, and `pace` is the interpreter's. Medians of
    paces are compared, which neither a busy machine nor a step that fires windows can sway.
    """

    def __init__(
        self, links: list[Link], plain: Chain, is_forced: bool, pace: float | None
    ) -> None:
        self._head, self._plain, self._is_forced, self._pace = links[0], plain, is_forced, pace
        self._profile = TypeProfile()
        for link in links:
            if restored := link.operator.tables.restored:
                self._profile.state[link] = restored.known_types()
        self._chain: Chain = SamplingChain(self._head, self._profile)
        self._plans = self._version = self._records = 0
        self._seconds = self._reviewed = 0.0
        self._paces = deque[float](maxlen=_TRIAL_STEPS)
        self._is_first_step = False
        self._allowances: dict[Part, _SideExitAllowance] = {}
        self._verdicts: dict[Link, str] = {}
        """The last plan's verdicts, once the whole chain is left to the interpreter."""
        self._links = links
        self._first_pace = pace
        self._compiling: tuple[NativeChain, Future[None]] | None = None
        self._planned_at = self._waited_at = 0.0

    @property
    def chain(self) -> Chain:
        return self._chain

    def tier_of(self, link: Link) -> str:
        if not isinstance(chain := self._chain, NativeChain):
            return self._verdicts.get(link, "interpreted")
        stage = chain.stages.get(link)
        if stage and stage.deoptimised:
            return f"interpreted: {stage.deoptimised}"
        return verdict(chain.plan, link)

    def count(self, records: int, seconds: float) -> None:
        """Note how many records one step has handled, and how much processor time it took."""
        if not self._is_first_step:  # which has the compiling in it
            self._paces.append(seconds / records)
            self._seconds += seconds
            self._records += records
        self._is_first_step = False

    def sample(self, input_index: int, batch: Batch) -> None:
        is_source = isinstance(self._head.operator, SourceOperator)
        origin: Origin = (self._head, None) if is_source else (None, input_index)
        if not (is_source and self._head.output_type):
            self._profile.sample(origin).add_batch(batch)

    def chain_for(self, batch: Batch, input_index: int) -> Chain:
        chain = self._chain
        if isinstance(batch.values, Packed) and not isinstance(self._head.operator, SourceOperator):
            self._pace = None  # which was for objects: the interpreter would now have to make them
        if self._compiling:
            # The thread needs the GIL after each call into LLVM, and a busy task would starve it.
            turn = _COMPILER_SHARE * (time.thread_time() - self._waited_at)
            self._wait_for_code(min(turn, _LONGEST_TURN_SECONDS))
        elif isinstance(chain, NativeChain):
            if self._needs_new_plan(chain):
                chain.stop()
                self._plan()
        elif isinstance(chain, SamplingChain):
            self.sample(input_index, batch)
            has_samples = any(sample.seen for sample in self._profile.samples.values())
            is_overdue = self._seconds >= _SAMPLING_SECONDS and chain.records > 0
            if chain.records >= _SAMPLED_RECORDS or is_overdue or (self._is_forced and has_samples):
                self._plan()
        return self._chain

    def _plan(self) -> None:
        self._planned_at = time.perf_counter()
        self._plans += 1
        if self._plans > _MAX_PLANS:
            log.debug("%s is interpreted: %s", self._head.operator.context.name, _TOO_MANY_PLANS)
            self._verdicts = dict.fromkeys(self._links, f"interpreted: {_TOO_MANY_PLANS}")
            self._chain = self._plain
            return
        try:
            chain = NativeChain(self._head, self._profile, self._is_forced)
        except Exception as error:
            self._give_up(error)
            return
        lacks_json = any(site.reason == UNSAMPLED for site in chain.plan.verdicts.values())
        if lacks_json and self._is_forced and self._plans == 1:
            self._chain = SamplingChain(self._head, self._profile)
        elif self._is_forced:
            chain.compile()
            self._start(chain)
        else:
            # The process waits for this thread, since it must not end inside LLVM.
            compiled = on_new_thread(chain.compile, "headrace-compiler")
            self._chain, self._compiling = self._plain, (chain, compiled)
            # The interpreter is slow on restored tables, and what it uses has to be written back.
            is_restored = any(link.operator.tables.restored for link in self._links)
            self._wait_for_code(None if is_restored else _PAUSE_SECONDS)

    def _give_up(self, error: BaseException) -> None:
        if self._is_forced:
            raise error
        log.warning("the job stays interpreted, since the compiler has a bug: %r", error)
        self._chain = self._plain

    def _wait_for_code(self, seconds: float | None) -> None:
        """Start the chain that is being compiled, if its code is there within so many seconds."""
        assert self._compiling
        chain, compiled = self._compiling
        wait([compiled], seconds)
        self._waited_at = time.thread_time()
        if compiled.done():
            self._compiling = None
            if error := compiled.exception():
                self._give_up(error)
            else:
                self._start(chain)

    def _start(self, chain: NativeChain) -> None:
        chain.start()
        self._chain = chain
        for link in () if chain.plan.waiting else self._links:
            if restored := link.operator.tables.restored:  # no stage has taken them
                restored.give_back()
        if not (chain.stages or chain.plan.waiting):
            self._chain, self._verdicts = self._plain, {n: self.tier_of(n) for n in self._links}
        stages = chain.stages
        instructions = sum(b.size() for stage in stages.values() for b in stage.functions())
        self._plans += instructions // _INSTRUCTIONS_PER_PLAN
        self._allowances = {
            n: _SideExitAllowance(each, self._first_pace) for n, each in stages.items()
        }
        self._version, self._is_first_step = self._profile.version, True
        self._seconds = self._reviewed = 0.0
        self._paces.clear()
        self._records = 0
        self._profile.renew()
        seconds = time.perf_counter() - self._planned_at
        log.debug("compiling took %.2f s: %s", seconds, "; ".join(verdicts(chain.plan)))

    def _needs_new_plan(self, chain: NativeChain) -> bool:
        if deoptimised := {part: each for part, each in chain.stages.items() if each.deoptimised}:
            for part, stage in deoptimised.items():
                log.debug("an operator is back in the interpreter: %s", stage.deoptimised)
                known = self._profile.state.get(part, {})
                if "impossible" in known or self._plans >= _MAX_PLANS - 2:
                    self._profile.banned[part] = reason(stage.deoptimised or "")
            return True
        has_news = self._profile.version > self._version and self._plans < _MAX_PLANS - 1
        if self._is_forced:
            return self._ban(self._overdrawn(chain)) or has_news
        if self._seconds < self._reviewed + _REVIEW_SECONDS:
            return False
        self._reviewed = self._seconds
        side_exit_seconds = sum(stage.side_exit_seconds for stage in chain.stages.values())
        fed = max((self._profile.sample(each).seen for each in chain.plan.waiting), default=0)
        is_fed = fed > _MANY_RECORDS or fed * median(self._paces) > _FED_SECONDS
        kernels = (kernel for stage in chain.stages.values() for kernel in stage.kernels.values())
        is_fed |= any(not k.finishes and any(s.is_unseen for s in k.sites) for k in kernels)
        # One side exit of these leaves all the windows that are due to the interpreter.
        for k in (each.kernels["fire"] for each in chain.stages.values() if "fire" in each.kernels):
            is_fed |= any(n and s.is_unseen for s, n in zip(k.sites, k.side_exits, strict=True))
        if has_news and (is_fed or chain.conversions > 10 or side_exit_seconds > self._seconds / 4):
            return True
        hopeless = self._overdrawn(chain) or self._slowed_by_side_exits(chain)
        if chain.storage_seconds:
            self._pace = None  # which may be from when the interpreter had all state in memory
        if self._pace and self._seconds > _TRIAL_SECONDS and len(self._paces) == _TRIAL_STEPS:
            if median(self._paces) > 1.25 * self._pace:
                hopeless = hopeless or chain.stages
            self._pace = None
        return self._ban(hopeless)

    def _slowed_by_side_exits(self, chain: NativeChain) -> dict[Part, Stage]:
        """The stage whose side exits cost most, if they make the chain slower than it was."""
        interpreted = (self._first_pace or math.inf) * self._records
        if self._seconds < max(_TRIAL_SECONDS, 1.5 * interpreted) or not chain.stages:
            return {}
        part, stage = max(chain.stages.items(), key=lambda each: each[1].side_exit_seconds)
        is_to_blame = stage.side_exit_seconds > self._seconds / 2
        return {part: stage} if is_to_blame and stage.interpreted > _TOLERATED_SIDE_EXITS else {}

    def _overdrawn(self, chain: NativeChain) -> dict[Part, Stage]:
        spent = (part for part in chain.stages if self._allowances[part].is_spent(self._is_forced))
        return {part: chain.stages[part] for part in spent}

    def _ban(self, hopeless: dict[Part, Stage]) -> bool:
        for part, stage in hopeless.items():
            most = stage.side_exits.most_common(1)
            self._profile.banned[part] = (
                most[0][0] if most else reason("was no faster in native code")
            )
        return bool(hopeless)

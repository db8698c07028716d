"""One task's way through the tiers: sampling, compiling, and planning anew when that went badly."""

import time
from collections import deque
from statistics import median

from headrace._engine.core.elements import Batch
from headrace._engine.core.log import log
from headrace._engine.core.parsing import Packed
from headrace._engine.native.chain import NativeChain, SamplingChain
from headrace._engine.native.compiler.json_values import UNSAMPLED
from headrace._engine.native.planning import Knowledge, Origin, reason
from headrace._engine.native.report import verdicts
from headrace._engine.native.stages.stage import Stage
from headrace._engine.operators.chain import Chain, Link
from headrace._engine.operators.source import SourceOperator

_SAMPLED_RECORDS = 512
_MAX_PLANS = 6
_REVIEW_SECONDS = 0.1
_TRIAL_SECONDS = 0.5
_TRIAL_STEPS = 64
_MANY_RECORDS = 20_000
# The share of calls that may bail before the interpreter alone would be as fast.
_MAX_BAILS, _MAX_BAILS_WITH_STATE = 0.2, 0.03


class Tier:
    """A forced tier does not ask what pays.

    A pace is a step's processor time for each record, and `pace` is the interpreter's. Their
    medians are compared, which neither a busy machine nor a step that fires windows can sway.
    """

    def __init__(
        self, links: list[Link], plain: Chain, is_forced: bool, pace: float | None
    ) -> None:
        self._head, self._plain, self._is_forced, self._pace = links[0], plain, is_forced, pace
        self._knowledge = Knowledge()
        self._chain: Chain = SamplingChain(self._head, self._knowledge)
        self._plans = self._version = 0
        self._seconds = self._reviewed = 0.0
        self._paces = deque[float](maxlen=_TRIAL_STEPS)
        self._is_first_step = False

    @property
    def chain(self) -> Chain:
        return self._chain

    def count(self, seconds: float, pace: float) -> None:
        if not self._is_first_step:  # which has the compiling in it
            self._paces.append(pace)
            self._seconds += seconds
        self._is_first_step = False

    def sample(self, input_index: int, batch: Batch) -> None:
        is_source = isinstance(self._head.operator, SourceOperator)
        origin: Origin = (self._head, None) if is_source else (None, input_index)
        if not (is_source and self._head.output_type):
            self._knowledge.sample(origin).add_batch(batch)

    def chain_for(self, batch: Batch, input_index: int) -> Chain:
        chain = self._chain
        if isinstance(batch.values, Packed) and not isinstance(self._head.operator, SourceOperator):
            self._pace = None  # which was for objects: the interpreter would now have to make them
        if isinstance(chain, NativeChain):
            if self._needs_new_plan(chain):
                chain.stop()
                self._plan()
        elif isinstance(chain, SamplingChain):
            self.sample(input_index, batch)
            has_samples = any(sample.seen for sample in self._knowledge.samples.values())
            if chain.records >= _SAMPLED_RECORDS or (self._is_forced and has_samples):
                self._plan()
        return self._chain

    def _plan(self) -> None:
        began = time.perf_counter()
        self._plans += 1
        if self._plans > _MAX_PLANS:
            self._chain = self._plain
            return
        try:
            chain = NativeChain(self._head, self._knowledge, self._is_forced)
            lacks_json = any(site.reason == UNSAMPLED for site in chain.plan.verdicts.values())
            if lacks_json and self._is_forced and self._plans == 1:
                self._chain = SamplingChain(self._head, self._knowledge)
                return
            chain.compile()
        except Exception as error:
            if self._is_forced:
                raise
            log.warning("the job stays interpreted, since the compiler has a bug: %r", error)
            self._chain = self._plain
            return
        chain.start()
        self._chain = chain if chain.stages or chain.plan.waiting else self._plain
        self._version, self._is_first_step = self._knowledge.version, True
        self._seconds = self._reviewed = 0.0
        self._paces.clear()
        self._knowledge.renew()
        seconds = time.perf_counter() - began
        log.debug("compiling took %.2f s: %s", seconds, "; ".join(verdicts(chain.plan)))

    def _needs_new_plan(self, chain: NativeChain) -> bool:
        if retired := {part: each for part, each in chain.stages.items() if each.retirement}:
            for part, stage in retired.items():
                log.debug("an operator is back in the interpreter: %s", stage.retirement)
                known = self._knowledge.state.get(part, {})
                if "impossible" in known or self._plans >= _MAX_PLANS - 2:
                    self._knowledge.banned[part] = reason(stage.retirement or "")
            return True
        has_news = self._knowledge.version > self._version and self._plans < _MAX_PLANS - 1
        if self._is_forced:
            return has_news
        if self._seconds < self._reviewed + _REVIEW_SECONDS:
            return False
        self._reviewed = self._seconds
        bail_seconds = sum(stage.bail_seconds for stage in chain.stages.values())
        is_fed = any(
            self._knowledge.sample(each).seen > _MANY_RECORDS for each in chain.plan.waiting
        )
        if has_news and (is_fed or chain.conversions > 10 or bail_seconds > self._seconds / 4):
            return True
        hopeless = {part: each for part, each in chain.stages.items() if _bails_too_often(each)}
        if self._pace and self._seconds > _TRIAL_SECONDS and len(self._paces) == _TRIAL_STEPS:
            if median(self._paces) > 1.25 * self._pace:
                hopeless = hopeless or chain.stages
            self._pace = None
        for part, stage in hopeless.items():
            most = stage.bails.most_common(1)
            self._knowledge.banned[part] = (
                most[0][0] if most else reason("was no faster in native code")
            )
        return bool(hopeless)


def _bails_too_often(stage: Stage) -> bool:
    share = _MAX_BAILS_WITH_STATE if stage.has_state else _MAX_BAILS
    return stage.interpreted > 1000 + share * stage.calls

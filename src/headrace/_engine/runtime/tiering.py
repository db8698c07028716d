"""When a task's chain goes native. Until then nothing of the compiler is even imported."""

import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterable
from statistics import median
from typing import TYPE_CHECKING, Any

from headrace._engine.core import options
from headrace._engine.core.elements import Batch
from headrace._engine.core.parsing import Packed
from headrace._engine.operators.chain import Chain, Link
from headrace._engine.operators.context import JobContext
from headrace._engine.state.tables import Tables

if TYPE_CHECKING:
    from headrace._engine.native.chain import NativeChain
    from headrace._engine.native.tier import Tier

# About a third of what compiling takes. A job that has had this much work mostly has more.
_WARM_SECONDS = 0.05
_WARM_RECORDS = 20_000
# A source that knows how much is left need not guess, once it has seen enough to tell its pace.
_TRIAL_RECORDS = 2_000
_LONG_SECONDS = 1
_FULL_STEP_RECORDS = 64
"""A step with fewer waits for input, and says nothing about speed."""
_PACED_STEPS = 64
_SPECIMEN_RECORDS = 16


def obstacle() -> str | None:
    """What keeps this process from running native code, if anything does."""
    if sys.gettrace() or sys.getprofile():
        return "a debugger, a profiler or a coverage tool is watching"
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32 or sys.byteorder != "little":
        return "it needs a 64-bit CPython"
    return "it needs a Python with a GIL" if sysconfig.get_config_var("Py_GIL_DISABLED") else None


class Tiering:
    def __init__(self, links: list[Link], job: JobContext) -> None:
        self.progress: Callable[[], tuple[float, int] | None] = lambda: None
        """How much of the task's input is read, and how much there is, if that is known."""
        self._links = links
        self._mode = job.settings[options.NATIVE_TIER]
        self._tier: Tier | None = None
        self._records, self._seconds = 0, 0.0
        self._paces = deque[float](maxlen=_PACED_STEPS)
        self._specimens: dict[int, tuple[int, Batch]] = {}

    def count(self, records: int, seconds: float, processor_seconds: float) -> None:
        """One step's work."""
        if records >= _FULL_STEP_RECORDS:
            self._records += records
            self._seconds += seconds
            if self._tier:
                self._tier.count(seconds, processor_seconds / records)
            else:
                self._paces.append(processor_seconds / records)

    def keep_specimen(self, channel: int, input_index: int, batch: Batch) -> None:
        """So that the first plan provides for a channel that is silent while samples are taken."""
        if not self._tier and self._mode == "auto" and not isinstance(batch.values, Packed):
            self._specimens[channel] = input_index, batch.part(0, _SPECIMEN_RECORDS)

    def _native_chain(self) -> "NativeChain | None":
        if not self._tier:
            return None
        from headrace._engine.native.chain import NativeChain

        return self._tier.chain if isinstance(self._tier.chain, NativeChain) else None

    def tier_of(self, link: Link) -> str:
        """`native` or `interpreted`, and perhaps why."""
        if not (chain := self._native_chain()):
            return "interpreted"
        from headrace._engine.native.report import verdict

        stage = chain.stages.get(link)
        if stage and stage.retirement:
            return f"interpreted: {stage.retirement}"
        return verdict(chain.plan, link)

    def copy_key(self, link: Link, key: Any, target: Tables, most: int) -> Iterable[str]:
        """What native code holds for the key. Returns the states too large to search."""
        if not (chain := self._native_chain()):
            return ()
        from headrace._engine.native.stages.keyed import KeyedStage
        from headrace._engine.native.watching import copy_key

        stage = chain.stages.get(link)
        if not isinstance(stage, KeyedStage) or stage.retirement:
            return ()
        return copy_key(stage, key, target, most)

    def _has_enough_work(self) -> bool:
        if self._records >= _WARM_RECORDS and self._seconds >= _WARM_SECONDS:
            return True
        if self._records < _TRIAL_RECORDS or not (progress := self.progress()):
            return False
        read, whole = progress
        seconds = median(self._paces) * self._records  # without any one slow step
        return read > 0 and seconds * (whole - read) / read >= _LONG_SECONDS

    def chain_for(self, chain: Chain, batch: Batch, input_index: int) -> Chain:
        """The chain to run the batch through. No other work of the task is under way."""
        if self._tier:
            return self._tier.chain_for(batch, input_index)
        if self._mode == "off":
            return chain
        is_warm = self._has_enough_work()
        if not (is_warm or self._mode == "always" or isinstance(batch.values, Packed)):
            return chain
        if obstacle():
            self._mode = "off"
            self._specimens.clear()
            return chain
        from headrace._engine.native.tier import Tier

        pace = median(self._paces) if is_warm else None
        self._tier = Tier(self._links, chain, self._mode == "always", pace)
        while self._specimens:
            self._tier.sample(*self._specimens.popitem()[1])
        return self._tier.chain_for(batch, input_index)

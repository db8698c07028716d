"""When a task's chain goes native. Until then nothing of the compiler is even imported."""

import sys
import sysconfig
from collections.abc import Iterable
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
_FULL_STEP_RECORDS = 64
"""A step with fewer waits for input, and says nothing about speed."""


def obstacle() -> str | None:
    """What keeps this process from running native code, if anything does."""
    if sys.gettrace() or sys.getprofile():
        return "a debugger, a profiler or a coverage tool is watching"
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32 or sys.byteorder != "little":
        return "it needs a 64-bit CPython"
    return "it needs a Python with a GIL" if sysconfig.get_config_var("Py_GIL_DISABLED") else None


class Tiering:
    def __init__(self, links: list[Link], job: JobContext) -> None:
        self._links = links
        self._mode = job.settings[options.NATIVE_TIER]
        self._tier: Tier | None = None
        self._records, self._seconds = 0, 0.0

    def count(self, records: int, seconds: float) -> None:
        """One step's work."""
        if records >= _FULL_STEP_RECORDS:
            self._records += records
            self._seconds += seconds
            if self._tier:
                self._tier.count(records, seconds)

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

    def chain_for(self, chain: Chain, batch: Batch, input_index: int) -> Chain:
        """The chain to run the batch through. No other work of the task is under way."""
        if self._tier:
            return self._tier.chain_for(batch, input_index)
        if self._mode == "off":
            return chain
        is_warm = self._records >= _WARM_RECORDS and self._seconds >= _WARM_SECONDS
        if not (is_warm or self._mode == "always" or isinstance(batch.values, Packed)):
            return chain
        if obstacle():
            self._mode = "off"
            return chain
        from headrace._engine.native.tier import Tier

        pace = self._seconds / self._records if is_warm else None
        self._tier = Tier(self._links, chain, self._mode == "always", pace)
        return self._tier.chain_for(batch, input_index)

"""When a task's chain goes native. Until then nothing of the compiler is even imported."""

import sys
import sysconfig
from typing import TYPE_CHECKING

from headrace._engine.core import options
from headrace._engine.core.elements import Batch
from headrace._engine.core.parsing import Packed
from headrace._engine.operators.chain import Chain, Link
from headrace._engine.operators.context import JobContext

if TYPE_CHECKING:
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

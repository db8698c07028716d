"""When a task's chain goes native. Until then nothing of the compiler is even imported."""

import sys
import sysconfig
import time
from collections import deque
from collections.abc import Callable
from statistics import median, median_low
from typing import TYPE_CHECKING

from headrace._engine.core import options
from headrace._engine.core.elements import Batch
from headrace._engine.core.parsing import Packed
from headrace._engine.operators.chain import Chain, Link
from headrace._engine.operators.context import JobContext

if TYPE_CHECKING:
    from headrace._engine.native.tier import Tier

# All these times are the processor's, so a function that only waits never makes a chain compile.
# A chain that has had about as much work as compiling takes mostly has as much again to come.
_WARM_SECONDS = 0.4
# One that has had many records is no small job, and compiles sooner.
_MANY_RECORDS, _WARM_SECONDS_FOR_MANY = 20_000, 0.05
# A task that knows how much is left need not guess, once it has seen enough to tell its pace.
_TRIAL_SECONDS, _LONG_SECONDS = 0.005, 1
# Of a step with fewer records, so much goes on waking up and polling, which takes as long natively.
_FULL_STEP_RECORDS, _WAKING_SECONDS = 64, 0.0003
_TRICKLE_LOAD = 0.03
"""A task that needs less than this share of a processor has nothing to gain."""
_PACED_STEPS = 64
_SPECIMEN_RECORDS = 16


def obstacle() -> str | None:
    """What keeps this process from running native code, if anything does."""
    if sys.gettrace() or sys.getprofile():
        return "a debugger, a profiler or a coverage tool is watching"
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32 or sys.byteorder != "little":
        return "it needs a 64-bit CPython"
    return "it needs a Python with a GIL" if sysconfig.get_config_var("Py_GIL_DISABLED") else None


class _Warmth:
    """The interpreter's work since the task last was all but idle."""

    def __init__(self, now: float) -> None:
        self.began = now
        self.records = 0
        self.paces = deque[float](maxlen=_PACED_STEPS)
        self._seconds = self._longest = 0.0

    def add(self, records: int, seconds: float) -> None:
        self.records += records
        self._seconds += seconds
        self._longest = max(self._longest, seconds)
        self.paces.append(seconds / records)

    @property
    def seconds(self) -> float:
        """Without the longest step, in which a function may have imported or loaded something."""
        return self._seconds - self._longest

    def is_over(self, now: float) -> bool:
        return self._seconds < _TRICKLE_LOAD * (now - self.began)


class Tiering:
    def __init__(self, links: list[Link], job: JobContext) -> None:
        self.progress: Callable[[], tuple[float, int] | None] = lambda: None
        """How much of the task's input is read, and how much there is, if that is known."""
        self._links = links
        self._mode = job.settings[options.NATIVE_TIER]
        self._tier: Tier | None = None
        self._warmth = _Warmth(time.monotonic())
        self._unattributed = 0.0
        """The time of steps that ended in the middle of a record, or had none."""
        self._batch: Batch | None = None
        self._left_in_batch = 0
        self._specimens: dict[int, tuple[int, Batch]] = {}

    def count(self, records: int, seconds: float, processor_seconds: float) -> None:
        """One step's work."""
        self._left_in_batch = max(self._left_in_batch - records, 0)
        used = min(seconds, processor_seconds)
        if records < _FULL_STEP_RECORDS:
            used = max(used - _WAKING_SECONDS, 0)
        self._unattributed += used
        if not (records and self._unattributed):
            return
        used, self._unattributed = self._unattributed, 0.0
        if self._tier:
            self._tier.count(records, used)
            return
        if self._warmth.is_over(began := time.monotonic() - seconds):
            self._warmth = _Warmth(began)
        self._warmth.add(records, used)

    def keep_specimen(self, channel: int, input_index: int, batch: Batch) -> None:
        """So that the first plan provides for a channel that is silent while samples are taken."""
        if not self._tier and self._mode == "auto" and not isinstance(batch.values, Packed):
            self._specimens[channel] = input_index, batch.part(0, _SPECIMEN_RECORDS)

    def tier_of(self, link: Link) -> str:
        """`native` or `interpreted`, and perhaps why."""
        return self._tier.tier_of(link) if self._tier else "interpreted"

    def _has_enough_work(self) -> bool:
        warmth = self._warmth
        is_many = warmth.records >= _MANY_RECORDS
        if warmth.seconds >= (_WARM_SECONDS_FOR_MANY if is_many else _WARM_SECONDS):
            return True
        if warmth.seconds < _TRIAL_SECONDS:
            return False
        left: float = self._left_in_batch
        read, whole = self.progress() or (0, 0)
        if read > 0:
            left += (warmth.records + left) * (whole - read) / read
        return left * median_low(warmth.paces) >= _LONG_SECONDS

    def chain_for(self, chain: Chain, batch: Batch, input_index: int) -> Chain:
        """The chain to run the batch through. No other work of the task is under way."""
        if self._tier:
            return self._tier.chain_for(batch, input_index)
        if self._mode == "off":
            return chain
        if batch is not self._batch:
            self._batch, self._left_in_batch = batch, len(batch)
        is_warm = self._has_enough_work()
        is_restored = any(link.operator.tables.restored for link in self._links)
        if not (
            is_warm or is_restored or self._mode == "always" or isinstance(batch.values, Packed)
        ):
            return chain
        self._batch = None
        if obstacle():
            self._mode = "off"
            self._specimens.clear()
            return chain
        from headrace._engine.native.tier import Tier

        pace = median(self._warmth.paces) if is_warm else None
        self._tier = Tier(self._links, chain, self._mode == "always", pace)
        while self._specimens:
            self._tier.sample(*self._specimens.popitem()[1])
        return self._tier.chain_for(batch, input_index)

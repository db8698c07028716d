"""Counters and meters, which compiled code adds to without calling Python.

Each has two words. The first is what the finished calls have added. The second is that plus what
the current call has, and is copied to the first when the call ends. The kernel gives the first to
the metric when it returns, and drops the rest. So a call that is taken back has added nothing, and
whoever reads the metric between two batches sees what the interpreter would have made it.
"""

from functools import partial

from headrace._engine.core.metrics import _Count, _Counter, _Meter
from headrace._engine.native.backend.ir import Builder
from headrace._engine.native.backend.memory import Words
from headrace._engine.native.compiler import arithmetic
from headrace._engine.native.compiler.context import Compiler, Pending
from headrace._engine.native.compiler.registry import method
from headrace._engine.native.compiler.values import ONE, NotCompilable, Value

_FINISHED, _CURRENT = range(2)


class _Additions(Pending):
    def __init__(self, metric: _Count) -> None:
        self._metric = metric
        self.words = Words([0, 0])

    def write_commit(self, b: Builder) -> None:
        b.store(self.words.address, _FINISHED, b.load(self.words.address, _CURRENT))

    def flush(self) -> None:
        self._metric._count += self.words.values[_FINISHED]
        self.words.values[:2] = 0, 0


def _add(symbol: str, c: Compiler, owner: Value, /, n: Value = ONE) -> None:
    metric = c.known(owner)
    is_whole = c.assumptions.unchanged(lambda: type(metric._count) is int, id(metric))
    if not (c.is_in_call and is_whole):
        raise NotCompilable("changes a metric in a way that is not compiled")
    additions = c.pending.setdefault(id(metric), _Additions(metric))
    assert isinstance(additions, _Additions)
    before = c.b.load(address := additions.words.address, _CURRENT)
    c.b.store(address, _CURRENT, arithmetic.checked(c, symbol, before, c.whole(n)))


method("inc", _Counter)(partial(_add, "+"))
method("dec", _Counter)(partial(_add, "-"))


@method("mark_event", _Meter)
def _mark_event(c: Compiler, meter: Value, /, value: Value = ONE) -> None:
    _add("+", c, meter, value)

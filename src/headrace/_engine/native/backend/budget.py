"""A limit on the work of writing a chain's IR, during which no record flows.

The compiler inlines every call, unrolls short loops and writes a path for each mix of types, so a
few lines can need a great deal of code. Its work is counted in steps: one for each instruction
that it writes or throws away, and one for each expression that it looks at. A count, unlike a
clock, gives the same verdict on every machine, and the same in `explain` as in the running job.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

OPERATOR_STEPS = 150_000
"""An ordinary operator takes a few thousand, and a compiled pattern or query up to 120,000."""
CHAIN_STEPS = 250_000


class OverBudget(Exception):
    """The operator stays in the interpreter. The argument says why."""


class Budget:
    """What one plan of a chain may spend."""

    def __init__(self) -> None:
        self.spent = 0
        self._limit = 0

    @contextmanager
    def for_operator(self) -> Iterator[None]:
        """Each `Builder` that is made meanwhile charges its steps to this budget."""
        self._limit = min(self.spent + OPERATOR_STEPS, CHAIN_STEPS)
        token = CURRENT.set(self)
        try:
            yield
        finally:
            CURRENT.reset(token)

    def spend(self, steps: int) -> None:
        self.spent += steps
        if self.spent > self._limit:
            raise OverBudget(
                "would take too long to compile, since it has too much code or too many mixes of "
                "types"
                if self._limit < CHAIN_STEPS
                else "would take too long to compile, after the operators before it in its chain"
            )


CURRENT: ContextVar[Budget | None] = ContextVar("budget", default=None)

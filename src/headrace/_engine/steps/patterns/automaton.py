"""A pattern as the matcher runs it: a row of steps, and the ways from each to the next ones.

After a partial match has taken an event, it *expects* a set of things, which is a bit mask. Bit `i`
says that step `i` may take the next event. Two more bits say that the match is complete, and that
it will be complete unless a negation at the pattern's end objects. Each expectation then lives or
dies by its own contiguity, so one entry stands for all the ways in which a partial match can go on.
"""

from dataclasses import dataclass, replace

from headrace._engine.steps.patterns.conditions import ALWAYS, NEVER, Test

MAX_STEPS = 60
COMPLETE, AWAITS_ABSENCE = 1 << MAX_STEPS, 1 << MAX_STEPS + 1
UNLIMITED = 1 << 62


STRICT, RELAXED, ANY = range(3)
"""Contiguity says which events may be passed over: none, those that do not fit, or any."""


@dataclass(frozen=True)
class Step:
    """A step that takes events, with the negations that follow it."""

    name: str
    entry: int
    """The contiguity between an earlier step and this one's first event."""
    condition: Test = ALWAYS
    least: int = 1
    most: int = 1
    is_optional: bool = False
    is_greedy: bool = False
    inner: int = RELAXED
    """The contiguity between this step's own events."""
    until: Test = NEVER
    has_until: bool = False
    not_next: Test = NEVER
    not_followed_by: Test = NEVER
    number: int = 0
    onward: int = 0
    """What a partial match expects once this step has enough events."""

    def __str__(self) -> str:
        """All that the expectations of a saved partial match depend on."""
        most = "" if self.most == UNLIMITED else self.most
        times = "" if self.most == 1 else f"{{{self.least},{most}}}"
        absence = " and then an absence" * (self.onward == AWAITS_ABSENCE)
        return f"{self.name}{times}{'?' * self.is_optional}{absence}"


def passes_over_misfits(steps: list[Step]) -> bool:
    """Whether an event that meets no condition leaves every partial match as it is."""
    return all(step.entry != STRICT for step in steps[1:]) and all(
        step.inner != STRICT and step.not_next is NEVER for step in steps
    )


def linked(steps: list[Step]) -> tuple[tuple[Step, ...], int]:
    """Return the steps with `number` and `onward` set, and what a match expects at its start."""
    last = steps[-1]
    ends_with_negation = last.not_next is not NEVER or last.not_followed_by is not NEVER
    onward, result = AWAITS_ABSENCE if ends_with_negation else COMPLETE, []
    for index, step in reversed(list(enumerate(steps))):
        result.append(replace(step, number=index, onward=onward))
        onward = 1 << index | (onward if step.is_optional else 0)
    return tuple(reversed(result)), onward & COMPLETE - 1  # a match is never empty

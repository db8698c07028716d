"""Building a pattern, step by step."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from headrace._engine.core.arguments import (
    describe,
    require_instance,
    require_int,
    require_parameters,
)
from headrace._engine.core.durations import Duration, Time, to_millis
from headrace._engine.core.errors import InvalidJobError, UnsupportedError
from headrace._engine.core.functions import Function
from headrace._engine.core.naming import public
from headrace._engine.effects.analysis import analyse, entry_points_in
from headrace._engine.steps.patterns import conditions
from headrace._engine.steps.patterns.automaton import (
    ANY,
    MAX_STEPS,
    RELAXED,
    STRICT,
    UNLIMITED,
    Step,
)
from headrace._engine.steps.patterns.conditions import (
    ALWAYS,
    NEVER,
    IterativeCondition,
    SimpleCondition,
    Test,
)
from headrace._engine.steps.patterns.matcher import Rules
from headrace._engine.steps.patterns.skipping import AfterMatchSkipStrategy

_Condition = IterativeCondition | SimpleCondition | Callable[..., Any]


@dataclass(frozen=True)
class _Part:
    """A step as it was written. A negation is a step of its own here."""

    step: Step
    is_negation: bool = False
    repeats: bool = False


@public("headrace.cep")
@dataclass(frozen=True, repr=False, eq=False)
class Pattern:
    """Describes a sequence of named steps, each of which takes events that fit its condition.

    Start with `Pattern.begin`. Conditions and quantifiers apply to the step that was added last.
    Each call returns a new pattern, and leaves this one as it is. See `CEP` for an example.
    """

    _parts: tuple[_Part, ...]
    _skip: AfterMatchSkipStrategy
    _within_ms: int = 0
    _conditions: tuple[Any, ...] = ()

    @staticmethod
    def begin(
        name: str, after_match_skip_strategy: AfterMatchSkipStrategy | None = None
    ) -> Pattern:
        """Start a pattern with a step of this name."""
        skip = after_match_skip_strategy or AfterMatchSkipStrategy.no_skip()
        empty = Pattern((), require_instance("begin", skip, AfterMatchSkipStrategy))
        return empty._then("begin", name, STRICT)

    def get_name(self) -> str:
        """Return the name of the step that was added last."""
        return self._last.step.name

    # Further steps

    def next(self, name: str) -> Pattern:
        """Add a step that must take the very next event of the key."""
        return self._then("next", name, STRICT)

    def followed_by(self, name: str) -> Pattern:
        """Add a step that takes the first later event which fits."""
        return self._then("followed_by", name, RELAXED)

    def followed_by_any(self, name: str) -> Pattern:
        """Add a step that takes any later event which fits, each in a match of its own."""
        return self._then("followed_by_any", name, ANY)

    def not_next(self, name: str) -> Pattern:
        """Require that the very next event does not fit."""
        return self._then("not_next", name, STRICT, is_negation=True)

    def not_followed_by(self, name: str) -> Pattern:
        """Require that no event fits until the next step, or at the end until the time is up."""
        return self._then("not_followed_by", name, RELAXED, is_negation=True)

    # Conditions

    def where(self, condition: _Condition) -> Pattern:
        """Require a condition, in addition to any that the step has.

        It is a function of the event, or of the event and an `IterativeCondition.Context`.
        """
        test, old = _as_test("where", condition), self._last.step.condition
        return self._with(
            condition, condition=test if old is ALWAYS else conditions.Both(old, test)
        )

    def or_(self, condition: _Condition) -> Pattern:
        """Also let events fit that meet this condition. It is `or` in Java."""
        test, old = _as_test("or_", condition), self._last.step.condition
        either = test if old is ALWAYS else conditions.Either(old, test)
        return self._with(condition, condition=either)

    def subtype(self, subtype_class: type) -> Pattern:
        """Require that the event is an instance of this class."""
        require_instance("subtype", subtype_class, type)
        return self.where(lambda event: isinstance(event, subtype_class))

    def until(self, until_condition: _Condition) -> Pattern:
        """End a repeating step at the first event that meets this condition."""
        self._require_repeating("until")
        if self._last.step.has_until:
            raise InvalidJobError(f"the step {self.get_name()!r} already has an until()")
        return self._with(until_condition, has_until=True, until=_as_test("until", until_condition))

    def within(self, window_time: Duration | Time) -> Pattern:
        """Require that a match's last event comes less than this long after its first."""
        if (millis := to_millis("within", window_time)) < 1:
            raise ValueError(f"within() needs a time of at least 1 ms, not {millis} ms")
        return replace(self, _within_ms=min(millis, self._within_ms or millis))

    # Quantifiers

    def one_or_more(self) -> Pattern:
        """Let the step take any number of events, but at least one."""
        return self._repeated("one_or_more", 1, UNLIMITED)

    def times(self, times: int, to: int | None = None) -> Pattern:
        """Let the step take exactly so many events, or from `times` up to `to`."""
        most = require_int("times", times if to is None else to, 1)
        return self._repeated("times", require_int("times", times, 0, most), most)

    def times_or_more(self, times: int) -> Pattern:
        """Let the step take at least so many events."""
        return self._repeated("times_or_more", require_int("times_or_more", times, 1), UNLIMITED)

    def optional(self) -> Pattern:
        """Let a match leave the step out."""
        self._require_positive("optional")
        return self._with(is_optional=True)

    def greedy(self) -> Pattern:
        """Keep the following step from taking or passing over an event that fits this one."""
        self._require_repeating("greedy")
        step = self._last.step
        if step.inner == ANY:
            raise InvalidJobError("greedy() contradicts allow_combinations()")
        return self._with(is_greedy=step.least < step.most)

    def consecutive(self) -> Pattern:
        """Allow no other event between those that a repeating step takes."""
        return self._with_inner("consecutive", STRICT)

    def allow_combinations(self) -> Pattern:
        """Let a repeating step also pass over events that fit, which gives every combination."""
        if self._last.step.is_greedy:
            raise InvalidJobError("allow_combinations() contradicts greedy()")
        return self._with_inner("allow_combinations", ANY)

    def __repr__(self) -> str:
        return f"Pattern({', '.join(repr(part.step.name) for part in self._parts)})"

    @property
    def _last(self) -> _Part:
        return self._parts[-1]

    def _then(self, call: str, name: str, contiguity: int, is_negation: bool = False) -> Pattern:
        if isinstance(name, Pattern):
            raise UnsupportedError(f"{call}() does not support groups: give it a step's name")
        if any(part.step.name == require_instance(call, name, str) for part in self._parts):
            raise InvalidJobError(f"{call}() needs a new name, but the pattern has a step {name!r}")
        if len(self._parts) == MAX_STEPS:
            raise InvalidJobError(f"a pattern can have at most {MAX_STEPS} steps")
        if is_negation and self._last.step.is_optional:
            raise InvalidJobError(f"{call}() cannot follow the optional step {self.get_name()!r}")
        part = _Part(Step(require_instance(call, name, str), contiguity), is_negation)
        return replace(self, _parts=(*self._parts, part))

    def _with(self, function: object = None, /, repeats: bool = False, **changes: Any) -> Pattern:
        step = replace(self._last.step, **changes)
        last = replace(self._last, step=step, repeats=repeats or self._last.repeats)
        is_new = function is not None and function not in self._conditions
        given = (*self._conditions, function) if is_new else self._conditions
        return replace(self, _parts=(*self._parts[:-1], last), _conditions=given)

    def _repeated(self, call: str, least: int, most: int) -> Pattern:
        self._require_positive(call)
        if self._last.repeats:
            raise InvalidJobError(f"the step {self.get_name()!r} already has a quantifier")
        is_optional = self._last.step.is_optional or not least
        return self._with(repeats=True, least=max(least, 1), most=most, is_optional=is_optional)

    def _with_inner(self, call: str, contiguity: int) -> Pattern:
        self._require_repeating(call)
        if self._last.step.inner != RELAXED:
            raise InvalidJobError("a step takes only one of consecutive() and allow_combinations()")
        return self._with(inner=contiguity)

    def _require_positive(self, call: str) -> None:
        if self._last.is_negation:
            raise InvalidJobError(f"{call}() does not apply to the negation {self.get_name()!r}")

    def _require_repeating(self, call: str) -> None:
        if not self._last.repeats:
            raise InvalidJobError(f"{call}() needs one_or_more(), times() or times_or_more() first")

    def _rules(self, *more_functions: Function) -> Rules:
        """The finished pattern, in which each negation belongs to the step before it."""
        steps: list[Step] = []
        for part in self._parts:
            if not part.is_negation:
                steps.append(part.step)
                continue
            field = "not_next" if part.step.entry == STRICT else "not_followed_by"
            old, test = getattr(steps[-1], field), part.step.condition
            changes: Any = {field: test if old is NEVER else conditions.Either(old, test)}
            steps[-1] = replace(steps[-1], **changes)
        if steps[-1].not_followed_by is not NEVER and not self._within_ms:
            raise InvalidJobError("a pattern that ends with not_followed_by() needs within()")
        if steps[-1].is_greedy:
            raise InvalidJobError(
                f"the last step, {steps[-1].name!r}, cannot be greedy(), since nothing would end "
                "it: add a step for the first event that does not belong to it"
            )
        # A condition that is a class may get state or anything else once it is opened.
        opened = [each for each in self._conditions if isinstance(each, Function)]
        are_pure = not opened and _are_pure(self._conditions, more_functions)
        return Rules(steps, self._skip, self._within_ms, [*opened, *more_functions], are_pure)


def _are_pure(tests: tuple[Any, ...], others: tuple[Function, ...]) -> bool:
    """Whether these conditions change nothing, and read nothing that the others change."""
    own = analyse(tests)
    if own.first or own.uses_engine or any(own.changes.values()):
        return False
    return not analyse(entry_points_in([*others])).may_disturb(own)


def _as_test(call: str, condition: _Condition) -> Test:
    if isinstance(condition, IterativeCondition):
        return conditions.OfMatch(condition.filter)
    if isinstance(condition, SimpleCondition):
        return conditions.OfEvent(condition.filter)
    if not callable(condition) or isinstance(condition, type):
        raise TypeError(f"{call}() needs a condition or a function, not {describe(condition)}")
    parameters = inspect.signature(condition).parameters.values()
    required = [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    if len(required) > 1:
        require_parameters(call, condition, "event", "ctx")
        return conditions.OfMatch(condition)
    require_parameters(call, condition, "event")
    return conditions.OfEvent(condition)

"""What a worker learns of an operator's state, for its checkpoints and against the last one.

Some things cannot be known before the job runs: the type of an undeclared key, and the states that
a function asks for if its `open` has side effects. So the watch sees the operator once it is open,
and sees its first record before the operator does. It raises if the saved state does not fit.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from headrace._engine.checkpoint.metadata import Expected, SubtaskState
from headrace._engine.core.arguments import shorten
from headrace._engine.core.errors import RestoreError
from headrace._engine.core.state import StateDescriptor
from headrace._engine.operators.base import Operator
from headrace._engine.state.declarations import (
    DECLARED,
    LEARNT,
    Declaration,
    StateType,
    declared,
    ways_on,
)
from headrace._engine.state.key_fields import KeyFields, key_fields_of, other_field
from headrace._engine.state.keyed_store import kind_of
from headrace._engine.state.outlines import ANY, declared_outline, fits, in_words, outline_of


@dataclass
class Meaning:
    """What the job's graph says of an operator's states."""

    key_type: StateType = field(default_factory=StateType)
    states: dict[str, Declaration] = field(default_factory=dict)
    """The engine's own keyed states."""
    settings: dict[str, str] = field(default_factory=dict)
    """Those that apply to all its keyed states."""


def declarations_of(operator: Operator) -> dict[str, Declaration]:
    """The states, keyed or not, that the operator's functions have asked for so far."""
    asked = {
        name: _declaration(sharing, descriptor)
        for name, (sharing, descriptor) in operator.operator_store.asked_for.items()
    }
    for name, descriptor in operator.descriptors().items():
        asked[name] = _declaration(kind_of(descriptor), descriptor)
    return asked


def _declaration(kind: str, descriptor: StateDescriptor | None) -> Declaration:
    if descriptor is None:
        return Declaration(kind)
    ttl = descriptor.ttl_config
    ttl_ms = ttl.get_ttl().to_milliseconds() if ttl and ttl.is_enabled() else None
    value_type = declared(declared_outline(descriptor.type_info))
    return Declaration(kind, False, bool(ttl_ms), value_type=value_type, ttl_ms=ttl_ms)


@dataclass
class StateWatch:
    meaning: Meaning = field(default_factory=Meaning)
    saved: dict[str, Declaration] = field(default_factory=dict)
    expected: Expected | None = None
    unconfirmed: tuple[str, ...] = ()
    """Saved states that the operator must have asked for once it is open."""
    handle: str = ""
    """What the command line calls the saved operator."""
    first: tuple[Any, Any] | None = None
    """The outlines of the first key and record."""
    key_fields: KeyFields = ()

    def confirm_states(self, operator: Operator) -> None:
        asked = declarations_of(operator)
        for name in (each for each in self.unconfirmed if each not in asked):
            raise RestoreError(
                f"the saved state {name!r} of {operator.context.name!r} is one that its function "
                f"no longer asks for. {ways_on(f'{self.handle}/{name}')}"
            )

    def see(self, key: Any, record: Any) -> None:
        if problem := self.misfit(key, record):
            raise RestoreError(f"{problem}. {self.way_on}")
        self.expected, self.first = None, (outline_of(key), outline_of(record))
        self.key_fields = key_fields_of(key, record)

    def misfit(self, key: Any, record: Any) -> str | None:
        """Why the saved state cannot be used with this first record, if it cannot."""
        expected = self.expected or Expected()
        # A reduction may give another type than it takes, so what it took before counts too.
        took = (each.value_type for each in self.saved.values() if each.kind == "reducing")
        if any(each == (LEARNT, outline_of(record)) for each in took):
            expected = expected._replace(value=ANY)
        for what, saved, value in (("keys", expected.key, key), ("values", expected.value, record)):
            if not fits(saved, found := outline_of(value)):
                return (
                    f"the saved {what} are of the type {in_words(saved)}, but the job now makes "
                    f"{in_words(found)}, such as {shorten(value)}"
                )
        return other_field(expected.key_fields, key, record)

    @property
    def way_on(self) -> str:
        return f"Undo the change. {ways_on(self.handle)}"

    def describe(self, operator: Operator, state: SubtaskState) -> None:
        """Add the declarations to the operator's part of a checkpoint."""
        meaning = self.meaning
        known = self.saved | declarations_of(operator) | meaning.states
        state.expected = self.expected
        state.declared = {name: known[name] for name in state.operator_states if name in known}
        for name, layout in state.keyed_states.items():
            whole, saved = known.get(name, layout), self.saved.get(name, layout)
            key_type = self._type(meaning.key_type, 0, saved.key_type)
            settings = whole.settings | meaning.settings
            key_fields = self.key_fields or saved.key_fields
            whole = replace(whole, key_type=key_type, settings=settings, key_fields=key_fields)
            if name in meaning.states and whole.kind == "reducing":
                whole = replace(whole, value_type=self._type(whole.value_type, 1, saved.value_type))
            state.declared[name] = whole

    def _type(self, given: StateType, place: int, saved: StateType | None) -> StateType:
        if given.origin == DECLARED:
            return given
        return StateType(LEARNT, self.first[place]) if self.first else saved or given

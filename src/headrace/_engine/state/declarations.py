"""The one form in which every state of every operator is declared.

An operator's tables need only the first three fields, which say how entries are laid out. The
others say what the entries mean. They are filled in for each checkpoint, so that a later start can
compare them with a changed job.
"""

import shlex
from dataclasses import dataclass, field
from typing import NamedTuple

from headrace._engine.core.stored_names import WINDOW_CONTENTS
from headrace._engine.state.key_fields import KeyFields
from headrace._engine.state.outlines import ANY, Outline

DECLARED, LEARNT, OPAQUE = "declared", "learnt", "opaque"


class StateType(NamedTuple):
    """A type that the job declares, one that was learnt from a record, or an unknown one."""

    origin: str = OPAQUE
    outline: Outline = ANY


def declared(outline: Outline) -> StateType:
    return StateType() if outline == ANY else StateType(DECLARED, outline)


@dataclass(frozen=True)
class Declaration:
    """What a state holds. Two declarations are equal if their entries are laid out alike."""

    kind: str
    """For operator state, how a restore shares it out."""
    scoped: bool = False
    """Whether each entry's key is a tuple that starts with the record's key."""
    expiring: bool = False
    """Whether each value is stored with the time of its last refresh."""
    namespace: str | None = field(default=None, compare=False)
    """What tells one key's entries apart: `window`, or `time` for timers."""
    key_type: StateType | None = field(default=None, compare=False)
    """None for operator state."""
    value_type: StateType = field(default=StateType(), compare=False)
    ttl_ms: int | None = field(default=None, compare=False)
    settings: dict[str, str] = field(default_factory=dict, compare=False)
    """What else gives the entries their meaning, such as a window's assigner."""
    key_fields: KeyFields = field(default=(), compare=False)
    """The fields of the operator's first record that its key was made of."""


def namespace_of(name: str, declaration: Declaration) -> str | None:
    """A window's contents have a namespace also where each window has a table of its own."""
    if declaration.kind == "timers":
        return "time"
    return "window" if declaration.scoped or name == WINDOW_CONTENTS else None


def flag_for(action: str, handle: str) -> str:
    """The flag that drops or keeps the saved state which the command line calls `handle`."""
    return f"--{action}-state {shlex.quote(handle)}"


def ways_on(handle: str, may_keep: bool = True) -> str:
    """The sentences that end a refusal of saved state."""
    keep = f" To use it as it is, run with {flag_for('keep', handle)}." if may_keep else ""
    return f"To go on without it, run with {flag_for('drop', handle)}.{keep}"

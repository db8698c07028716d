"""What a start does with each saved state, as `headrace check` and a refusal say it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from headrace._engine.core.stored_names import ENGINE_PREFIX

NEW, KEPT, MIGRATED, DROPPED, REFUSED = VERDICTS = "new", "kept", "migrated", "dropped", "refused"
"""An operator's verdict is the last of these that any of its findings has."""


class Finding(NamedTuple):
    """`state` is None if it is about the whole operator."""

    verdict: str
    state: str | None = None
    reason: str = ""
    way_on: str = ""


@dataclass
class OperatorReport:
    name: str
    operator_id: str | None
    """None for a saved operator that the job does not have."""
    saved_id: str | None
    findings: list[Finding] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        found = (each.verdict for each in self.findings)
        return max([KEPT if self.saved_id else NEW, *found], key=VERDICTS.index)

    def as_json(self) -> dict[str, Any]:
        ids = {"name": self.name, "id": self.operator_id, "saved_id": self.saved_id}
        return {**ids, "verdict": self.verdict, "findings": [f._asdict() for f in self.findings]}


def short(state: str) -> str:
    """The name by which messages and the command line call a state."""
    return state.removeprefix(ENGINE_PREFIX)

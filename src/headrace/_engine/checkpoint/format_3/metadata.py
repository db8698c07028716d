"""Reading the `_metadata` of format 3.

That file has no declarations and says little of each operator, so `migrate` gives it the
fields of format 4 with what can be worked out. A field that it leaves empty is one that a start
does not compare. The state files of format 3 are read as they are.
"""

from typing import Any

from headrace._engine.checkpoint.operator_ids import stem_of, uid_in


def migrate(content: dict[str, Any]) -> None:
    """Change the content of a `_metadata` file in place."""
    operators = content["operators"]
    for operator_id, operator in operators.items():
        traits = [f"name:{operator['name']}", f"label:{operator['name']}"]
        traits += [f"at:{operator['location']}"] if operator["location"] else []
        profile = {"traits": traits, "inputs": _inputs(operator_id, operators)}
        operator.update(states={}, profile=profile, expected=None)
        for subtask in operator["subtasks"]:
            subtask["format"] = 3
    for operator in operators.values():
        if operator["kind"] == "sink" and operator["location"]:
            _mark_upstream(operator, f"to:{operator['location']}", operators)


def _inputs(operator_id: str, operators: dict[str, Any]) -> list[list[str]] | None:
    """An id has a checksum of the operators upstream. If that is only one, it can be found."""
    if operators[operator_id]["kind"] in ("source", "source-function"):
        return []
    if uid_in(operator_id) is None:
        stem = operator_id.rpartition(":")[0]
        kind = stem.rpartition(":")[0]
        for other in operators:
            if stem in (stem_of(kind, True, [[other]]), stem_of(kind, False, [[other]])):
                return [[other]]
    return None


def _mark_upstream(operator: dict[str, Any], trait: str, operators: dict[str, Any]) -> None:
    while inputs := operator["profile"]["inputs"]:
        operator = operators[inputs[0][0]]
        operator["profile"]["traits"].append(trait)

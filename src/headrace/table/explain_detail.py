"""The details that PyFlink's `explain` takes."""

from enum import Enum

__all__ = ["ExplainDetail"]


class ExplainDetail(Enum):
    """These are the details that PyFlink's `explain` can be asked for.

    They have no effect here: a plan always shows the kinds of change, and never costs or advice.
    """

    ESTIMATED_COST = 0
    CHANGELOG_MODE = 1
    JSON_EXECUTION_PLAN = 2
    PLAN_ADVICE = 3

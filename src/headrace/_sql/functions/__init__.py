"""SQL's built-in functions. Importing a module registers its functions."""

from headrace._sql.functions import (
    arithmetic,
    collections,
    json_functions,
    logic,
    mathematics,
    patterns,
    strings,
    temporal,
)
from headrace._sql.functions.registry import FUNCTIONS, apply

__all__ = [
    "FUNCTIONS",
    "apply",
    "arithmetic",
    "collections",
    "json_functions",
    "logic",
    "mathematics",
    "patterns",
    "strings",
    "temporal",
]

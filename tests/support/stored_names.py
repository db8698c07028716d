"""The names that a checkpoint written by this code may hold.

PYTHONPATH=tests python -m support.stored_names    # records new ones
"""

import inspect
import pkgutil
from importlib import import_module
from pathlib import Path

from headrace._engine import operators
from headrace._engine.core import row, stored_names
from headrace._engine.operators.base import Operator
from headrace._engine.state.serializer import SCRIPT_CLASS
from support import surface

LISTING = Path(__file__).parents[1] / "upgrade" / "stored_names.txt"
HOW_TO_RECORD = "PYTHONPATH=tests python -m support.stored_names"
HEADER = f"""\
# Names that checkpoints may hold. A released line stays for good. To record new ones:
#     {HOW_TO_RECORD}
"""


def recorded():
    return {line for line in LISTING.read_text().splitlines() if not line.startswith("#")}


def present():
    states = (each for name, each in vars(stored_names).items() if name.isupper())
    return {
        *(f"name {each}" for each in states if isinstance(each, str)),
        *(f"kind {each}" for each in operator_kinds()),
        *(f"path {each.__module__}:{each.__qualname__}" for each in definitions()),
        f"path {':'.join(SCRIPT_CLASS)}",
    }


def operator_kinds():
    for module in pkgutil.walk_packages(operators.__path__, f"{operators.__name__}."):
        for each in vars(import_module(module.name)).values():
            if inspect.isclass(each) and issubclass(each, Operator) and hasattr(each, "kind"):
                yield each.kind


def definitions():
    """State can hold any public class or function, if only through a lambda that uses it."""
    exports = surface.exports_by_module().items()
    waiting = [getattr(import_module(module), name) for module, names in exports for name in names]
    waiting.append(row.make_row)
    for each in waiting:
        is_definition = inspect.isclass(each) or inspect.isfunction(each)
        if is_definition and each.__module__.startswith("headrace"):
            if "<" not in each.__qualname__ and not surface.is_stand_in(each):
                yield each
            inner = (value for name, value in vars(each).items() if not name.startswith("_"))
            waiting += [value for value in inner if surface.is_inside(value, each)]


if __name__ == "__main__":
    LISTING.write_text(HEADER + "".join(f"{line}\n" for line in sorted(recorded() | present())))

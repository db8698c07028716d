"""What `pyflink.table` has and headrace lacks. Its names import, and fail when used."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

from headrace._engine.core.unsupported import unsupported_class

ADVICE = "The manual's page on SQL lists what the Table API offers."

_MODULES = """
    compiled_plan descriptors functions model_descriptor module plan_reference resolved_expression
    result_kind serializers sql_dialect table_pipeline utils
"""


def stand_in(name: str) -> Any:
    """The `__getattr__` of modules under `headrace.table`. It leaves submodules to be imported."""
    if not name[0].isupper():
        raise AttributeError(name)
    return unsupported_class(name, ADVICE)


def register_modules(find: Callable[[str], Any]) -> None:
    """Make PyFlink's other submodules importable, without a file for each."""
    for name in _MODULES.split():
        module = module_from_spec(ModuleSpec(f"headrace.table.{name}", None))
        vars(module)["__getattr__"] = find
        sys.modules[module.__name__] = module

"""The rest of `pyflink.table`. Its names import, so an unused import does not stop a job."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

from headrace._engine.core.unsupported import unsupported_class

ADVICE = "The Table API and SQL are out of scope: write this part with the DataStream API."

_MODULES = """
    catalog changelog_mode compiled_plan data_view descriptors environment_settings explain_detail
    expression expressions functions model_descriptor module plan_reference resolved_expression
    result_kind schema serializers sql_dialect statement_set table table_config table_descriptor
    table_environment table_pipeline table_result table_schema udf utils window
"""


def stand_in(name: str) -> Any:
    """The `__getattr__` of every module under `headrace.table`."""
    if name.startswith("_"):
        raise AttributeError(name)
    return unsupported_class(name, ADVICE)


def register_modules() -> None:
    """Make each of PyFlink's submodules importable, without a file for each."""
    for name in _MODULES.split():
        module = module_from_spec(ModuleSpec(f"headrace.table.{name}", None))
        vars(module)["__getattr__"] = stand_in
        sys.modules[module.__name__] = module

"""Adds the Table API's generated functions to the API reference. mkdocs.yml names this file.

The reference is read from the source text, in which these functions have no `def` and no docstring.
"""

from typing import Any

import griffe

GENERATED = "headrace.table.expression.Expression", "headrace.table.expressions"


class GeneratedMembers(griffe.Extension):
    def on_members(self, *, obj: griffe.Object, **details: Any) -> None:
        if obj.path not in GENERATED:
            return
        for name, value in vars(griffe.dynamic_import(obj.path)).items():
            known = obj.members.get(name)
            is_written = known is not None and (known.is_alias or known.docstring is not None)
            if is_written or name.startswith("_"):
                continue
            docstring = griffe.Docstring(value.__doc__ or "")
            if isinstance(value, property):
                obj.set_member(name, griffe.Attribute(name, docstring=docstring))
            elif callable(value):
                arguments = griffe.Parameter("args", kind=griffe.ParameterKind.var_positional)
                parameters = griffe.Parameters(arguments)
                function = griffe.Function(name, parameters=parameters, docstring=docstring)
                obj.set_member(name, function)

"""What the bundled sinks' encodings call, beyond the library that jobs use."""

import json
import operator
from datetime import datetime
from json.encoder import encode_basestring

from headrace._engine.core import rendering
from headrace._engine.core.conversion import to_float32
from headrace._engine.core.row import Row
from headrace._engine.core.time_units import is_naive
from headrace._engine.native.compiler import arithmetic, attributes, calls
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.math_functions import in_python
from headrace._engine.native.compiler.registry import ATTRIBUTES, function
from headrace._engine.native.compiler.values import NO, Items, Known, NotCompilable, Value
from headrace._engine.native.library.calendar import NAIVE
from headrace._engine.native.types import DATETIME, STR


@function(operator.call, takes_choices=True)
def _call(c: Compiler, callee: Value, /, *arguments: Value) -> Value:
    return c.call(callee, *arguments)


@function(encode_basestring)
def _json_string(c: Compiler, text: Value, /) -> Value:
    c.string(text)
    return calls.call(c, Known(json.dumps), [text], {"ensure_ascii": NO})


@function(to_float32)
def _to_float32(c: Compiler, number: Value, /) -> Value:
    narrow = c.b.value(f"fptrunc double {c.real(number)} to float")
    rounded = c.b.value(f"fpext float {narrow} to double")
    c.expect(arithmetic.is_finite(c, rounded), "has a Float that is not finite")
    return c.a_float(rounded)


@function(is_naive)
def _is_naive(c: Compiler, moment: Value, /) -> Value:
    if c.type_of(moment) is not DATETIME:
        raise NotCompilable("writes a datetime that has a named time zone")
    return c.a_bool(c.b.test("eq", c.words(moment, datetime)[1], NAIVE))


def _field_names(c: Compiler, row: Value) -> Value:
    """A constant list, so that code which would change it takes a side exit."""
    contents = c.view(row)
    assert isinstance(contents, Items)
    return Known(None if contents.kind.names is None else list(contents.kind.names))


ATTRIBUTES[Row, "_fields"] = _field_names
ATTRIBUTES[Row, "_row_kind"] = lambda c, row: c.call(attributes.load(c, row, "get_row_kind"))
in_python(rendering.any_float, STR)

"""Machine code that the simulated workers share, since compiling would take most of a seed's time.

Two workers' kernels differ only in the addresses that are written into them. So here each large
number in a function's IR is read from a table, whose address is one more argument, and functions
that are then alike are compiled once.
"""

import copy
import re
from contextlib import contextmanager
from unittest.mock import patch

from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.machine import Program
from headrace._engine.native.backend.memory import Words

_LARGE_NUMBER = re.compile(r" ([1-9]\d{7,15})\b")
_compile, _function_of = Program.__init__, Program.function
_functions = {}


def _shared(builder, text):
    """The function, for Python to call."""
    signature, entry, body = text.split("\n", 2)
    places = {}
    body = _LARGE_NUMBER.sub(lambda found: f" %n{places.setdefault(found[1], len(places))}", body)
    loads = (
        f"%at{n} = getelementptr i8, ptr %table, i64 {n * WORD}\n%n{n} = load i64, ptr %at{n}"
        for n in range(len(places))
    )
    signature = signature.replace(f"@{builder.name}(", "@shared(ptr %table, ")
    text = "\n".join([signature, entry, *loads, body])
    if text not in _functions:
        stand_in, program = copy.copy(builder), Program.__new__(Program)
        stand_in.name, stand_in.parameters = "shared", ["%table", *builder.parameters]
        _compile(program, {stand_in: text})
        _functions[text] = _function_of(program, stand_in)
    function, table = _functions[text], Words([*map(int, places)])
    return lambda *arguments: function(table.address, *arguments)


def _keep_texts(program, functions, *passes):
    if passes:  # the library, which is compiled once in any case
        _compile(program, functions, *passes)
    else:
        program.owners, program.texts = [], functions


def _function_from_text(program, builder):
    function = _shared(builder, program.texts[builder])
    function.program = program
    return function


@contextmanager
def shared_machine_code():
    with patch.multiple(Program, __init__=_keep_texts, function=_function_from_text):
        yield

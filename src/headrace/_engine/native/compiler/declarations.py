"""Types, output tags and descriptors that a function makes anew in each call, from constants."""

from functools import partial
from typing import Any

from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.state import MapStateDescriptor
from headrace._engine.core.typeinfo import TypeInformation, Types
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import function
from headrace._engine.native.compiler.values import Items, Known, NotCompilable, Value


def _constant(c: Compiler, value: Value) -> Any:
    if isinstance(contents := c.view(value), Items) and contents.kind.cls in (list, tuple):
        return contents.kind.cls(_constant(c, each) for each in contents.items)
    if not isinstance(thing := c.known(value), (str, TypeInformation)):
        raise NotCompilable("declares something with an unusual argument")
    return thing


def _made_once(make: Any, c: Compiler, /, *given: Value, **named: Value) -> Value:
    arguments = [_constant(c, each) for each in given]
    keywords = {name: _constant(c, each) for name, each in named.items()}
    try:
        return Known(make(*arguments, **keywords))
    except Exception:
        c.give_up("has a malformed declaration")


_TYPES = [getattr(Types, name) for name in vars(Types) if name.isupper()]
for _make in OutputTag, MapStateDescriptor, *_TYPES:
    function(_make)(partial(_made_once, _make))

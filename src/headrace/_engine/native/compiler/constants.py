"""Going through a constant list, tuple, set or dict that is too large to be unrolled.

Its items are copied to native memory once, while compiling. That they stay the same is an
assumption, which is checked before each batch. That check takes time in proportion to the constant,
so only one of moderate size is compiled.
"""

from typing import Any

from headrace._engine.core.row import Row
from headrace._engine.effects.nodes import within
from headrace._engine.native import types
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.values import NotCompilable, Scalar, Value
from headrace._engine.native.descriptors import packed

_MAX_ITEMS, _MAX_CONTAINERS = 4096, 256


def in_memory(c: Compiler, constant: Any) -> Value:
    """A frozen list of its items, or for a dict of its pairs."""
    too_large = NotCompilable(f"goes through a large {type(constant).__name__}")
    if len(constant) > _MAX_ITEMS or len(inside := within([constant])) > _MAX_CONTAINERS:
        raise too_large
    for each in inside.values():
        if type(each) in (list, dict, set):
            c.assumptions.contents(each)
        elif type(each) is Row or not (
            isinstance(each, (tuple, frozenset)) or types.is_single(each)
        ):
            raise too_large
    items = list(constant.items() if type(constant) is dict else constant)
    type_ = types.join_all(dict.fromkeys(map(types.type_of, items)))
    if set in types.classes_in(type_) or not (memory := packed(type_, items)):
        raise too_large
    c.kept.append(memory)
    if not types.is_unchanging(type_):
        c.copies_items = True
    whole = c.new_object(Scalar(types.list_of(type_), (memory[0].address, len(items), 0)))
    c.freeze([whole.number])
    return whole

"""Finding the classes in a checkpoint that the job now has in another module."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from types import ModuleType

from headrace._engine.checkpoint.metadata import Metadata
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.plan.profiles import code_of
from headrace._engine.plan.reach import Walk
from headrace._engine.state.class_layouts import ClassLayout, is_users, layout_of
from headrace._engine.state.serializer import Serializer


def find_saved_classes(metadata: Metadata, plan: JobPlan, serializer: Serializer) -> None:
    """Tell the serializer, and through the plan the workers, where each saved class is now."""
    parts = (part for operator in metadata.operators.values() for part in operator.subtasks)
    layouts = {name: layout for part in parts for name, layout in part.classes.items()}
    has_learnt = serializer.learn_saved_classes(layouts)
    used = cache(lambda: {*serializer.classes.values(), *_classes_used(plan, serializer)})
    for name, layout in layouts.items():
        module, _, qualified = name.partition(":")
        if name in serializer.classes:
            continue
        # A module that the job no longer imports may still be there, with a stale copy.
        found = None if module in sys.modules else _only(used(), qualified, layout)
        if found is None:
            with suppress(Exception):  # importing a module can raise anything
                found = serializer.class_named(name)
        found = found or _only(used(), qualified, layout)
        found = found or _only({*_classes_loaded(qualified)}, qualified, layout)
        if isinstance(found, type) and serializer.name_of(found) != name:
            serializer.learn_classes(found)
            serializer.moved[name], has_learnt = serializer.name_of(found), True
    if has_learnt:
        plan.classes = serializer.table()


def _only(classes: set[type], qualified: str, layout: ClassLayout) -> type | None:
    """The one class of that name whose fields show that it is the saved one."""
    fields = {field for field, _ in layout}
    named = [each for each in classes if each.__qualname__ == qualified]
    same = [each for each in named if layout_of(each) == layout]
    like = same or [each for each in named if any(f in fields for f, _ in layout_of(each))]
    return like[0] if len(like) == 1 else None


def _classes_used(plan: JobPlan, serializer: Serializer) -> Iterator[type]:
    for each in plan.operators.values():
        operator, _, selectors = serializer.loads(each.pickled)
        walk = Walk([*code_of(operator), *selectors.values()])
        yield from (thing for _, thing in walk.found if isinstance(thing, type))


def _classes_loaded(qualified: str) -> Iterator[type]:
    for name, module in list(sys.modules.items()):
        if is_users(name) and type(module) is ModuleType:
            found = vars(module).get(qualified)
            if isinstance(found, type) and found.__module__ == name:
                yield found

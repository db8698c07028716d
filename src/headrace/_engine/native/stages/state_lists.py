"""`list.append` for a list in keyed state. `library.state_lists` says how it avoids a copy."""

from collections.abc import Callable, Sequence

from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Word
from headrace._engine.native.compiler.values import Items, Scalar, Value
from headrace._engine.native.descriptors import descriptor
from headrace._engine.native.library import objects, state_lists
from headrace._engine.native.overhead import COPIES
from headrace._engine.native.stages.kernel import Kernel
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.types import INT, Type

_MIN_ITEMS = 16
"""A shorter list is copied, which is as quick and leaves no spare room in the state."""


def append_in_state(
    k: Kernel,
    tables: Sequence[TypedTable],
    items: Scalar,
    item: Sequence[Word],
    otherwise: Callable[[], Value],
) -> Value:
    """The list's new address and room. `otherwise` gives them for a list that is not in state."""
    b, (start, count, _) = k.b, items.words
    table = next((each for each in tables if _holds(each.value, items.type_)), None)
    if table is None or not item:
        return otherwise()
    arena = table.arena.address

    def in_place() -> Value:
        size = b.mul(count, len(item) * WORD)
        is_marked = b.test("ule", b.call(state_lists.mark_at, b.add(start, size)), state_lists.FULL)
        k.c.overhead.charge(start, b.select(is_marked, 0, size), COPIES)
        kind = descriptor(types.item_type(items.type_))
        moved = b.call(state_lists.append, kind, start, count, k.c.on_stack(item), arena)
        b.unless(b.test("ne", moved, 0), k.stop(table.status))
        return Items(types.TUPLE, (Scalar(INT, (moved,)), Scalar(INT, (0,))))

    is_in_state = b.both(b.test("sge", count, _MIN_ITEMS), b.call(objects.holds, arena, start))
    return k.c.choose(is_in_state, in_place, otherwise)


def _holds(whole: Type, wanted: Type) -> bool:
    lists = (part for _, part in types.pointers(whole) if isinstance(part, types.ListOf))
    return any(each is wanted or _holds(each.item, wanted) for each in lists)

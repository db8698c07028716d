"""Whether one saved state still means what the job would take it to mean.

Each function returns the reason why it does not, or None. Declared types neither check nor convert
anything, so a type counts as changed only if the saved values bear that out.
"""

from typing import Any

from headrace._engine.core import stored_names as names
from headrace._engine.core.arguments import shorten
from headrace._engine.core.row import Row
from headrace._engine.core.windows import TimeWindow
from headrace._engine.inspection.entries import Entry
from headrace._engine.matching.claims import is_harmless
from headrace._engine.plan.meaning import ADAPTABLE
from headrace._engine.state.declarations import DECLARED, Declaration, StateType
from headrace._engine.state.outlines import fits, in_words, outline_of
from headrace._engine.windows.assigners import AlignedWindows, MergingWindowAssigner, is_bundled
from headrace._engine.windows.calendar import CalendarEventTimeWindows

_CONTENTS = {
    "list": "all records",
    "timestamped list": "all records for an evictor",
    "reducing": "a result of reduce()",
    "aggregating": "an accumulator of aggregate()",
}


def changed_kind(name: str, old: Declaration, new: Declaration) -> str | None:
    if old.kind == new.kind:
        return None
    if name == names.WINDOW_CONTENTS:
        return f"its open windows hold {_CONTENTS[old.kind]}, and now hold {_CONTENTS[new.kind]}"
    return f"it holds {old.kind} state, so it cannot be used as {new.kind} state"


def changed_settings(old: dict[str, str], new: dict[str, str]) -> str | None:
    changes = (
        f"its {name} was {was}, and is now {new[name]}"
        for name, was in old.items()
        if name not in ADAPTABLE and new.get(name, was) != was
    )
    return next(changes, None)


def changed_type(what: str, old: StateType, new: StateType, saved: list[Any]) -> str | None:
    if new.origin != DECLARED or new.outline == old.outline or not saved:
        return None
    outlines = [outline_of(each, with_items=True) for each in saved]
    if any(fits(each, new.outline) for each in outlines):
        return None
    return (
        f"its saved {what} are of the type {in_words(outlines[0])}, such as {shorten(saved[0])}, "
        f"but the job now declares {in_words(new.outline)}"
    )


def foreign_window(assigner: Any, entries: list[Entry]) -> str | None:
    """For a checkpoint that does not name its assigner, the open windows show what it was."""
    if not is_bundled(assigner):
        return None
    for window in (entry.window for entry in entries):
        if isinstance(assigner, AlignedWindows):
            is_ours = isinstance(window, TimeWindow) and window.end - window.start == assigner.size
            is_ours = is_ours and (window.start - assigner.offset) % assigner.slide == 0
        else:
            is_ours = type(window).__name__ in type(assigner.get_window_serializer()).__name__
        if not is_ours:
            return f"it has the open window {window!r}, which {assigner!r} does not make"
    return None


def may_have_moved_bounds(assigner: Any, is_edited: bool) -> bool:
    """Whether its settings do not say all about its windows, and `moved_bounds` may call it."""
    if type(assigner) is CalendarEventTimeWindows:
        return True
    if not is_edited or is_bundled(assigner) or isinstance(assigner, MergingWindowAssigner):
        return False
    return assigner.is_event_time() and is_harmless(assigner.assign_windows)


def moved_bounds(assigner: Any, entries: list[Entry]) -> str | None:
    """Ask the assigner for the windows at the times of those that are open."""
    for entry in {e.window: e for e in entries if isinstance(e.window, TimeWindow)}.values():
        saved = entry.window
        record = entry.value[0] if entry.kind == "list" else object()
        times = saved.start, saved.start + 1, saved.max_timestamp()
        try:
            first, second, last = ([*assigner.assign_windows(record, t, None)] for t in times)
            overlaps = [each for each in first if each.start < saved.end and saved.start < each.end]
        except Exception:  # it may need the record, or the context
            return None
        # Windows that move with each timestamp cannot be found again from their bounds.
        if overlaps and first == second and saved not in first + last:
            return f"it has the open window {saved!r}, and its assigner now makes {overlaps[0]!r}"
    return None


def changed_accumulator(function: Any, saved: list[Any], is_edited: bool) -> str | None:
    """Unless `create_accumulator` is known to be edited, only a sure sign counts."""
    if not saved or not is_harmless(function.create_accumulator):
        return None
    try:
        fresh = function.create_accumulator()
    except Exception:  # it may need what `open` sets
        return None
    if any(_may_grow_into(fresh, each, is_edited) for each in saved):
        return None
    return (
        f"its accumulators have another layout: a saved one is {shorten(saved[0])}, but "
        f"create_accumulator() now gives {shorten(fresh)}"
    )


def _may_grow_into(fresh: Any, saved: Any, is_edited: bool) -> bool:
    if fresh is None or saved is None:
        return True
    if isinstance(fresh, (list, tuple, Row)) and isinstance(saved, (list, tuple, Row)):
        may_be_longer = not len(fresh) or (isinstance(fresh, list) and not is_edited)
        if len(saved) < len(fresh) or (len(saved) > len(fresh) and not may_be_longer):
            return False
        return all(_may_grow_into(a, b, is_edited) for a, b in zip(fresh, saved, strict=False))
    if isinstance(fresh, dict) and isinstance(saved, dict):
        return all(k in saved and _may_grow_into(v, saved[k], is_edited) for k, v in fresh.items())
    if isinstance(fresh, type(saved)) or isinstance(saved, type(fresh)):
        return True
    is_layout = isinstance(fresh, (list, tuple, dict, Row)) and len(fresh) > 0
    return fits(outline_of(fresh), outline_of(saved)) or not (is_edited or is_layout)

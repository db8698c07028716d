"""The input records that bundled operators hold in their state.

The job's new code can be tried on them. If it gives one of them another key or another rank than
the one that it was saved with, the state no longer means what it did.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from headrace._engine.core import stored_names as names
from headrace._engine.core.arguments import shorten
from headrace._engine.inspection.entries import Entry
from headrace._engine.matching.claims import is_harmless
from headrace._engine.operators.window_join import SideKey
from headrace._engine.state.declarations import Declaration
from headrace._engine.state.key_fields import key_fields_of
from headrace._engine.steps.top_n import ORDER, TopN


class Holding(NamedTuple):
    """How one state holds records."""

    input_index: int
    record_in: Callable[[Any], Any]
    """Gives one record of an entry's value, or None if it has none."""
    is_reduced: bool = False
    """Whether that is the result of a reduction, which may have lost or changed the key."""


def _of_first_pair(pairs: Any) -> Any:
    return pairs[0][1]


_HOLDINGS = {
    names.LEFT_RECORDS: Holding(0, _of_first_pair),
    names.RIGHT_RECORDS: Holding(1, _of_first_pair),
    names.RANKING: Holding(0, _of_first_pair),
    names.WAITING_RECORDS: Holding(0, lambda timed: timed[1]),
    names.WAITING_VERSIONS: Holding(1, lambda timed: timed[1]),
    names.CURRENT_VERSION: Holding(1, lambda timed: timed[1]),
    names.LAST_OF_PERIOD: Holding(0, lambda last: last[0]),
    names.MATCH_EVENTS: Holding(0, lambda events: next(iter(events.values()))[0]),
}
_OF_WINDOWS = {
    "list": Holding(0, lambda records: records[0]),
    "timestamped list": Holding(0, lambda records: records[0].get_value()),
    "reducing": Holding(0, lambda result: result, is_reduced=True),
}


def holding_of(name: str, declaration: Declaration) -> Holding | None:
    if is_ranking(name, declaration):
        return _HOLDINGS[names.RANKING]
    if name in (names.REDUCED, names.WINDOW_CONTENTS):
        return _OF_WINDOWS.get(declaration.kind)
    return _HOLDINGS.get(name)


def is_ranking(name: str, declaration: Declaration) -> bool:
    is_aggregate = name == names.WINDOW_CONTENTS and declaration.kind == "aggregating"
    return name == names.RANKING or (is_aggregate and ORDER in declaration.settings)


def changed_selector(
    selector: Any, holding: Holding, entries: list[Entry], has_same_input: bool
) -> str | None:
    """The reason why the selector does not fit the saved records, or None.

    Without `has_same_input`, a step upstream may have taken over a part of the selector's work.
    Then it only counts if every record plainly shows its key, and every one would get another.
    """
    held = [e for e in entries if holding.is_reduced or e.value]  # an evictor may have left none
    pairs = [(e.key, record) for e in held if (record := holding.record_in(e.value)) is not None]
    is_window_join = isinstance(selector, SideKey)
    if holding.is_reduced or not has_same_input:
        fields = (key_fields_of(key, each[1] if is_window_join else each) for key, each in pairs)
        if not all(map(all, fields)):
            return None
    if not is_harmless(*(s.get_key for s in (selector.inner if is_window_join else [selector]))):
        return None
    misfits = _misfits(selector.get_key, pairs)
    if not misfits or (len(misfits) < len(pairs) and not has_same_input):
        return None
    record, old, new = misfits[0]
    return (
        f"its key selector has changed: {shorten(record[1] if is_window_join else record)} is "
        f"saved under the key {shorten(old)}, and would now have the key {shorten(new)}"
    )


def changed_ranks(top: TopN, rankings: list[Any]) -> str | None:
    """The reason why the saved ranks cannot be compared with new ones, or None."""
    if not is_harmless(top.by.get_key):
        return None
    misfits = _misfits(
        top.by.get_key, (pair for each in rankings for pair in (each[:1] + each[-1:]))
    )
    if not misfits:
        return None
    record, old, new = misfits[0]
    return (
        f"it ranks by something else: {shorten(record)} is saved with the rank {shorten(old)}, "
        f"and would now have the rank {shorten(new)}"
    )


def _misfits(
    function: Callable[[Any], Any], pairs: Iterable[tuple[Any, Any]]
) -> list[tuple[Any, Any, Any]]:
    """Each record for which the function no longer gives the saved result, and both results."""
    misfits = []
    for old, record in pairs:
        try:
            if (new := function(record)) != old:
                misfits.append((record, old, new))
        except Exception:  # it may need what `open` sets, or a field that the record lacks
            continue
    return misfits

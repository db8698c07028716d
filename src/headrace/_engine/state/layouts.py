"""What a typed table holds, as plain data, and the translation that follows from it.

The interpreter keeps each state in a table of its own. Compiled code keeps several states in one
*typed table*, whose entries have a key and one *field* for each state. A `TableLayout` says which
states those are and how they are keyed. It is all that anyone needs to go from one form to the
other, so a checkpoint can store it beside a table's bytes, and no stage has code for that.

Here an entry is already made of Python objects. Its value is a tuple with an item for each field.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta, timezone
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from headrace._engine.core.calendar import Calendar
from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.windows import CountWindow, TimeWindow
from headrace._engine.state.blocks import Piece

Entries = tuple[list[Any], list[Any]]
"""A typed table's keys, and their values."""

States = Mapping[tuple[str, Any], Mapping[Any, Any]]
"""The interpreter's entries, by the state's name and the pane."""

NO_LINK = MIN_TIMESTAMP


class _Absent:
    def __repr__(self) -> str:
        return "ABSENT"

    def __reduce__(self) -> str:
        return "ABSENT"


ABSENT: Any = _Absent()
"""In a typed value, stands for a state that is empty, and for a key that a dict lacks."""

Form = Literal["value", "list", "map", "timeline", "start", "link"]
Namespace = Literal["key", "timer", "pane", "window", "session", "count"]


class Field(NamedTuple):
    """One item of an entry's value. Its `form` says what the item is.

    - `value`: the state's value, or `ABSENT` if the key has none.
    - `list`: the state's items. An empty list stands for no state.
    - `map`: a pair of a list and a number. The list has `(is_there, key, value)` for each item of
      the map, with 0 for one that is removed. The number counts the others.
    - `timeline`: a list of `(time, record)` in order of time. Each item implies a timer,
      `lifetime_ms` after its time, whose window is the number of the field.
    - `start`: the first millisecond of a session. `state` has the list of each key's sessions.
    - `link`: the last millisecond of the key's previous session, or in an index of its latest.
      A link to a session that the table does not have, such as `NO_LINK`, ends the chain.

    In an `expiring` state each value, list item and map value is a pair of it and its time stamp.
    `ABSENT` is in such a pair too.
    """

    state: str
    form: Form
    expiring: bool = False
    lifetime_ms: int = 0

    @property
    def is_stored(self) -> bool:
        """Whether the interpreter has an entry for it, as it has for all but a session's chain."""
        return self.form not in ("start", "link")


class TableLayout(NamedTuple):
    """The `namespace` says what an entry's key is, and where the interpreter keeps its fields.

    | Namespace | The entry's key | The interpreter's entry |
    |---|---|---|
    | `key` | The record's key | The same |
    | `timer` | `(key, time)` | `(key, time, None)` in `timers` |
    | `pane` | `(key, the window's last millisecond)` | `key`, in the window's pane |
    | `window` | The same | `(key, window)`, and a timer in `timers` at the last millisecond |
    | `session` | The same | The same. The fields are a `start`, a `link` and the contents. |
    | `count` | `(key, a count window's id)` | `(key, window)`, with no timer |

    `window_ms` is the length of each window or pane. Windows that follow a `calendar` have no one
    length. It holds their unit, a time zone's name or its offset in seconds, and the first day of
    the week. A table that `is_index` only helps compiled code to find the entries of another. It
    is made from the states, and adds nothing to them.
    """

    namespace: Namespace
    fields: tuple[Field, ...] = ()
    timers: str | None = None
    window_ms: int = 0
    is_index: bool = False
    calendar: tuple[str, str | int, int] | None = None

    @property
    def is_timed(self) -> bool:
        """Whether an entry's key ends with a time, or with a count window's id."""
        return self.namespace != "key"

    @property
    def falls_due(self) -> bool:
        """Whether its entries fire when their time comes."""
        return self.namespace not in ("key", "count")

    @property
    def sources(self) -> list[str]:
        """The names of the states that its entries are made from."""
        names = [*(field.state for field in self.fields), self.timers]
        return [name for name in dict.fromkeys(names) if name is not None]

    @property
    def states(self) -> list[str]:
        """The names of the states that it holds."""
        return [] if self.is_index else self.sources

    @property
    def needs_whole_keys(self) -> bool:
        """Whether all the entries of a record's key must be translated together."""
        return self.namespace == "session"

    def to_json(self) -> dict[str, Any]:
        content = self._asdict() | {"fields": [field._asdict() for field in self.fields]}
        if not self.calendar:
            del content["calendar"]
        return content

    @staticmethod
    def from_json(content: Mapping[str, Any]) -> "TableLayout":
        fields = tuple(Field(**each) for each in content["fields"])
        calendar = tuple(content.get("calendar", ())) or None
        return TableLayout(**{**content, "fields": fields, "calendar": calendar})

    def window_ending(self, last: int) -> TimeWindow:
        if self.calendar:
            return TimeWindow(_calendar_window(self.calendar, last).start, last + 1)
        return TimeWindow(last + 1 - self.window_ms, last + 1)

    def time_of(self, window: Any) -> int:
        """What the key of a window's entry ends with."""
        time: int = window.id if self.namespace == "count" else window.end - 1
        return time


@lru_cache(1024)
def _calendar_window(calendar: tuple[str, str | int, int], time: int) -> TimeWindow:
    unit, name, first_day = calendar
    zone = ZoneInfo(name) if isinstance(name, str) else timezone(timedelta(seconds=name))
    return Calendar(unit, zone, first_day).window_at(time)


# From a typed table to the interpreter


def states_from(layout: TableLayout, entries: Entries) -> dict[tuple[str, Any], dict[Any, Any]]:
    """The interpreter's form of these entries. Timers come in the order of the entries."""
    states: dict[tuple[str, Any], dict[Any, Any]] = defaultdict(dict)
    keys, values = entries
    if layout.is_index or not keys:
        return {}
    if layout.namespace == "key":
        _add_fields(states, layout, entries)
    elif layout.namespace == "count":
        _add_fields(states, layout, ([(key, CountWindow(number)) for key, number in keys], values))
    elif layout.namespace == "timer":
        states[_timers(layout)] = dict.fromkeys((key, time, None) for key, time in keys)
    elif layout.namespace == "pane":
        panes: dict[int, dict[Any, Any]] = defaultdict(dict)
        for (key, last), (contents,) in zip(keys, values, strict=True):
            panes[last][key] = contents
        name = layout.fields[0].state
        states.update(((name, layout.window_ending(last)), pane) for last, pane in panes.items())
    else:
        _add_windows(states, layout, entries)
    return {place: each for place, each in states.items() if each}


def pieces_from(layout: TableLayout, entries: Entries) -> Iterator[Piece]:
    """`states_from`, as the pieces that a checkpoint's readers take."""
    for (name, pane), each in states_from(layout, entries).items():
        yield Piece(name, pane, list(each), list(each.values()))


def stored_from(field: Field, items: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """Pairs of a key and its field as the interpreter stores them, without the empty ones."""
    if field.form == "map":
        return (
            (key, {name: value for is_there, name, value in listed if is_there})
            for key, (listed, count) in items
            if count
        )
    if field.form != "value":
        return (pair for pair in items if pair[1])
    if field.expiring:
        return (pair for pair in items if pair[1][0] is not ABSENT)
    return (pair for pair in items if pair[1] is not ABSENT)


def _timers(layout: TableLayout) -> tuple[str, None]:
    assert layout.timers
    return layout.timers, None


def _add_fields(
    states: dict[tuple[str, Any], dict[Any, Any]],
    layout: TableLayout,
    entries: Entries,
) -> None:
    keys, values = entries
    for number, column in enumerate(zip(*values, strict=True)):
        field = layout.fields[number]
        stored = dict(stored_from(field, zip(keys, column, strict=True)))
        states[field.state, None] = stored
        if field.form == "timeline":
            states[_timers(layout)] |= dict.fromkeys(
                (key, time + field.lifetime_ms, number)
                for key, items in stored.items()
                for time, _ in items
            )


def _add_windows(
    states: dict[tuple[str, Any], dict[Any, Any]], layout: TableLayout, entries: Entries
) -> None:
    contents, timers = states[layout.fields[-1].state, None], states[_timers(layout)]
    for (key, last), value in zip(*entries, strict=True):
        if layout.namespace == "session":
            window = TimeWindow(value[0], last + 1)
            add_session(states[layout.fields[0].state, None].setdefault(key, []), window)
        else:
            window = layout.window_ending(last)
        contents[key, window] = value[-1]
        timers[key, last, window] = None


def add_session(sessions: list[TimeWindow], session: TimeWindow) -> None:
    insort(sessions, session, key=attrgetter("start"))


# From the interpreter to a typed table


def entries_from(layout: TableLayout, states: States, most: int | None = None) -> Entries:
    """The typed table's form of these states. With `most`, only a sample of about that size."""
    if layout.namespace == "key" and layout.is_index:
        latest = _latest_sessions(states.get((layout.fields[0].state, None), {}), most)
        return list(latest), [(last,) for last in latest.values()]
    if layout.namespace == "key":
        return _keyed_entries(layout, states, most)
    if layout.namespace == "count":
        windows, values = _keyed_entries(layout, states, most)
        return [(key, window.id) for key, window in windows], values
    if layout.namespace == "pane":
        return _pane_entries(layout, states, most)
    timers = list(islice(states.get(_timers(layout), ()), most))
    keys = [timer[:2] for timer in timers]
    if layout.namespace == "timer":
        return keys, [()] * len(keys)
    field = layout.fields[-1]
    stored = states.get((field.state, None), {})
    contents = [item_from(field, stored[key, window]) for key, _, window in timers]
    if layout.namespace == "window":
        return keys, list(zip(contents))
    starts = [window.start for _, _, window in timers]
    return keys, list(zip(starts, _links(keys), contents, strict=True))


def item_from(field: Field, stored: Any) -> Any:
    """The field for what the interpreter stores, which is `ABSENT` if that is nothing."""
    if field.form == "value" or not field.is_stored:
        return (ABSENT, 0) if stored is ABSENT and field.expiring else stored
    if field.form == "map":
        listed = [] if stored is ABSENT else [(1, *item) for item in stored.items()]
        return listed, len(listed)
    return [] if stored is ABSENT else stored if type(stored) is list else list(stored)


def _keyed_entries(layout: TableLayout, states: States, most: int | None) -> Entries:
    tables = [states.get((field.state, None), {}) for field in layout.fields]
    keys = list(dict.fromkeys(key for table in tables for key in islice(table, most)))
    columns = [
        [item_from(field, table.get(key, ABSENT)) for key in keys]
        for field, table in zip(layout.fields, tables, strict=True)
    ]
    return keys, list(zip(*columns, strict=True))


def _pane_entries(layout: TableLayout, states: States, most: int | None) -> Entries:
    keys, values, [field] = [], [], layout.fields
    panes = ((pane, table) for (name, pane), table in states.items() if name == field.state)
    for window, table in islice(panes, most):
        for key, stored in islice(table.items(), most):
            keys.append((key, window.end - 1))
            values.append((item_from(field, stored),))
    return keys, values


def _latest_sessions(sessions: Mapping[Any, Any], most: int | None) -> dict[Any, int]:
    return {key: max(each.end for each in own) - 1 for key, own in islice(sessions.items(), most)}


def _links(sessions: Sequence[tuple[Any, int]]) -> list[int]:
    """For each pair of a key and a last millisecond, that of the key's session before."""
    links, latest = [NO_LINK] * len(sessions), dict[Any, int]()
    for index in sorted(range(len(sessions)), key=lambda index: sessions[index][1]):
        key, last = sessions[index]
        links[index], latest[key] = latest.get(key, NO_LINK), last
    return links

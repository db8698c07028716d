"""The translation between a typed table's entries and the interpreter's, in both directions."""

import json

import pytest

from headrace._engine.state.layouts import (
    ABSENT,
    NO_LINK,
    Field,
    TableLayout,
    entries_from,
    states_from,
)
from headrace.datastream.window import TimeWindow

EARLY, LATE = TimeWindow(0, 10), TimeWindow(20, 30)
SESSION_FIELDS = Field("open", "start"), Field("open", "link"), Field("contents", "list")

# A layout, the entries of its table, and the interpreter's form of them.
CASES = {
    "states of a key": (
        TableLayout("key", (Field("v", "value"), Field("l", "list"), Field("m", "map"))),
        (["a", "b"], [(1, [], ([(1, "x", None)], 1)), (ABSENT, [2], ([], 0))]),
        {("v", None): {"a": 1}, ("l", None): {"b": [2]}, ("m", None): {"a": {"x": None}}},
    ),
    "a time to live": (
        TableLayout("key", (Field("v", "value", True), Field("l", "list", True))),
        (["a", "b"], [((1, 50), []), ((ABSENT, 0), [(2, 60)])]),
        {("v", None): {"a": (1, 50)}, ("l", None): {"b": [(2, 60)]}},
    ),
    "timers": (
        TableLayout("timer", timers="t"),
        ([("b", 5), ("a", 5)], [(), ()]),
        {("t", None): {("b", 5, None): None, ("a", 5, None): None}},
    ),
    "panes": (
        TableLayout("pane", (Field("contents", "value"),), window_ms=10),
        ([("a", 9), ("a", 29)], [(1,), (2,)]),
        {("contents", EARLY): {"a": 1}, ("contents", LATE): {"a": 2}},
    ),
    "windows": (
        TableLayout("window", (Field("contents", "value"),), "t", window_ms=10),
        ([("a", 9)], [(1,)]),
        {("contents", None): {("a", EARLY): 1}, ("t", None): {("a", 9, EARLY): None}},
    ),
    "sessions": (
        TableLayout("session", SESSION_FIELDS, "t"),
        ([("a", 29), ("a", 9)], [(20, 9, [2]), (0, NO_LINK, [1])]),
        {
            ("open", None): {"a": [EARLY, LATE]},
            ("contents", None): {("a", LATE): [2], ("a", EARLY): [1]},
            ("t", None): {("a", 29, LATE): None, ("a", 9, EARLY): None},
        },
    ),
    "a join": (
        TableLayout(
            "key", (Field("l", "timeline", lifetime_ms=1), Field("r", "timeline", False, 7)), "t"
        ),
        (["a"], [([(3, "x")], [(4, "y")])]),
        {
            ("l", None): {"a": [(3, "x")]},
            ("r", None): {"a": [(4, "y")]},
            ("t", None): {("a", 4, 0): None, ("a", 11, 1): None},
        },
    ),
}


@pytest.mark.parametrize(("layout", "entries", "states"), CASES.values(), ids=CASES)
def test_a_layout_that_was_stored_as_json_translates_both_ways(layout, entries, states):
    layout = TableLayout.from_json(json.loads(json.dumps(layout.to_json())))
    assert states_from(layout, entries) == states
    assert entries_from(layout, states) == entries
    assert set(layout.states) == {name for name, _ in states}


def test_items_that_were_removed_from_a_map_are_left_out():
    layout = TableLayout("key", (Field("m", "map"),))
    entries = ["a"], [(([(0, "x", 1), (1, "y", 2)], 1),)]
    assert states_from(layout, entries) == {("m", None): {"a": {"y": 2}}}


def test_an_index_is_made_from_the_states_and_adds_nothing_to_them():
    layout = TableLayout("key", (Field("open", "link"),), is_index=True)
    entries = entries_from(layout, CASES["sessions"][2])
    assert entries == (["a"], [(29,)])
    assert states_from(layout, entries) == {}

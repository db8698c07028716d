"""`headrace check` and a start, after an edit to a job with a ready-made step."""

import pytest

from support.deploys import Deploys, Refused

JOB = """
from headrace.cep import CEP, Pattern
ms = Time.milliseconds
timed = events.map(tuple).assign_timestamps_and_watermarks(after_each_record(100))
keyed = timed.key_by(lambda r: r[0])
out(({}).uid("step"))
"""
FIRST, LATER = [("a", 1), ("a", 2)], [("a", 3), ("a", 10**9)]
TWO = "CEP.pattern(keyed, Pattern.begin('x').next('y').within(ms(50))).select(len)"
DAYS = "keyed.window(CalendarEventTimeWindows.days('UTC')).top_n(1, lambda r: r[1])"
EDITS = {
    "period": ("keyed.deduplicate(ms(10))", "10", "20"),
    "keep": ("keyed.deduplicate(ms(10), keep='last')", "last", "first"),
    "n": ("keyed.top_n(1, lambda r: r[1])", "(1,", "(2,"),
    "order": (DAYS, "r[1])", "r[1], ascending=True)"),
    "assigner": (DAYS, "UTC", "Europe/Berlin"),
    "pattern": (TWO, "('y')", "('y').times(2)"),
    "time limit": (TWO, "50", "60"),
}

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize("setting", EDITS)
def test_an_edit_that_changes_what_the_state_means_is_refused(tmp_path, setting):
    step, old, new = EDITS[setting]
    deploys = Deploys(tmp_path)
    deploys.run(JOB.format(step), FIRST)
    with pytest.raises(Refused, match=setting):
        deploys.run(JOB.format(step.replace(old, new)), LATER)
    assert deploys.run(JOB.format(step))


@pytest.mark.parametrize(
    ("step", "results"),
    [
        ("keyed.sort_by_event_time()", 3),
        ("keyed.temporal_join(timed.key_by(lambda r: r[0]))", 3),
        (TWO, 2),
    ],
)
def test_waiting_records_are_kept_through_a_harmless_edit(tmp_path, step, results):
    deploys = Deploys(tmp_path)
    assert deploys.run(JOB.format(step), FIRST) == []
    edited = JOB.format(step).replace("map(tuple)", "map(tuple).filter(bool)")
    assert len(deploys.run(edited, LATER)) == results

"""Late records, bounded state and bad input in the steps that follow event time."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from headrace.common import Duration, Time
from headrace.datastream import OutputTag
from headrace.datastream.window import CalendarEventTimeWindows, EventTimeSessionWindows
from headrace.errors import InvalidJobError, JobExecutionError
from support.jobs import collect, new_env
from support.scripted import WithTimestamp, first_field, timed

LATE = OutputTag("late")
TEN = Duration.of_millis(10)
RECORDS = [("a", 5), ("a", 7), ("a", 30), ("a", 6)]


def keyed(records=RECORDS, env=None):
    return timed(env or new_env(), records).key_by(first_field)


def joined(events, **named):
    return events.temporal_join(keyed([("a", 99)], events.get_execution_environment()), **named)


@pytest.mark.parametrize(
    "step",
    [lambda s, **named: s.sort_by_event_time(**named), lambda s, **n: s.deduplicate(TEN, **n)],
)
def test_a_late_record_is_counted_or_sent_aside(step, capfd):
    assert ("a", 6) not in collect(step(keyed()))
    assert "1 late record" in capfd.readouterr().err
    assert collect(step(keyed(), late_data=LATE).get_side_output(LATE)) == [("a", 6)]


def test_a_late_event_of_a_temporal_join_is_sent_aside():
    assert collect(joined(keyed(), late_data=LATE).get_side_output(LATE)) == [("a", 6)]


def test_the_last_record_of_a_period_has_the_time_of_its_end():
    found = collect(keyed().deduplicate(TEN, keep="last").process(WithTimestamp()))
    assert found == [(("a", 7), 14), (("a", 30), 39)]


def test_versions_without_timestamps_hold_from_the_beginning():
    env = new_env()
    table = env.from_collection([("a", "old"), ("a", "new")]).key_by(first_field)
    pairs = keyed([("a", 5), ("b", 6)], env).temporal_join(table, how="left")
    assert collect(pairs) == [(("a", 5), ("a", "new")), (("b", 6), None)]


def test_the_tops_of_sessions_merge():
    records = [("a", 0, 1), ("a", 18, 9), ("a", 2, 4), ("a", 19, 3), ("a", 10, 2)]
    sessions = EventTimeSessionWindows.with_gap(Time.milliseconds(10))
    windows = timed(new_env(), records, 30).key_by(first_field).window(sessions)
    assert collect(windows.top_n(2, lambda record: record[2])) == [[records[1], records[2]]]


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Berlin", "2024-03-31", 23),
        ("Europe/Berlin", "2024-10-27", 25),
        ("America/Sao_Paulo", "2017-10-15", 23),
        ("America/St_Johns", "2005-10-30", 25),
        ("Pacific/Apia", "2011-12-31", 24),
    ],
)
def test_each_moment_of_an_odd_day_lies_in_its_one_window(zone, day, hours):
    windows = CalendarEventTimeWindows.days(zone)
    noon = datetime.fromisoformat(f"{day} 12:00").replace(tzinfo=ZoneInfo(zone))
    window = windows.window_at(int(noon.timestamp() * 1000))
    assert window.end - window.start == hours * 3_600_000
    moments = [*range(window.start, window.end, 600_000), window.end - 1]
    assert {windows.window_at(moment) for moment in moments} == {window}
    assert windows.window_at(window.start - 1).end == window.start


def test_a_week_can_start_on_sunday():
    window = CalendarEventTimeWindows.weeks("UTC", first_day=6).window_at(0)
    assert (window.start // 86_400_000, window.end // 86_400_000) == (-4, 3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: keyed().deduplicate(TEN, keep="any"), "keep='first' or 'last', not 'any'"),
        (lambda: keyed().deduplicate(Duration.of_millis(0)), "at least 1 ms"),
        (lambda: joined(keyed(), how="outer"), "how='inner' or 'left'"),
        (lambda: (s := keyed()).temporal_join(s.map(str)), r"needs key_by\(\)"),
        (lambda: CalendarEventTimeWindows.days("Berlin"), "such as 'Europe/Berlin'"),
    ],
)
def test_a_wrong_argument_is_refused(build, message):
    with pytest.raises((InvalidJobError, ValueError), match=message):
        build()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: new_env().from_collection([1]).key_by(str).deduplicate(TEN), "needs timestamps"),
        (lambda: keyed().top_n(1, lambda record: float("nan")), "cannot rank a record by nan"),
        (
            lambda: keyed([("a", 2**60)]).window(CalendarEventTimeWindows.days("UTC")).reduce(max),
            "outside the calendar's years",
        ),
    ],
)
def test_a_record_that_cannot_be_placed_is_an_error(build, message):
    with pytest.raises(JobExecutionError, match=message):
        collect(build())

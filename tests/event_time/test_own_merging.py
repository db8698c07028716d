"""Merging windows under a user's assigner, and under a trigger that has state to merge."""

from headrace.common import Time
from headrace.datastream import window
from support.jobs import collect, new_env
from support.scripted import Listed, first_field, timed


def keyed(times, bound=0):
    return timed(new_env(), [("k", time) for time in times], bound).key_by(first_field)


class Neighbourhoods(window.MergingWindowAssigner):
    def assign_windows(self, element, timestamp, context):
        return [window.TimeWindow(timestamp - 2, timestamp + 2)]

    def merge_windows(self, windows, callback):
        window.TimeWindow.merge_windows(windows, callback)

    def get_default_trigger(self, env):
        return window.EventTimeTrigger()

    def get_window_serializer(self):
        return window.TimeWindowSerializer()

    def is_event_time(self):
        return True


def test_a_users_assigner_decides_what_merges():
    assert collect(keyed([2, 9, 20, 5], 100).window(Neighbourhoods()).process(Listed())) == [
        ("k", 0, 11, [2, 5, 9]),
        ("k", 18, 22, [20]),
    ]


def test_a_continuous_trigger_keeps_its_schedule_as_a_session_grows():
    sessions = keyed([1, 4, 8, 12, 16, 40]).window(window.EventTimeSessionWindows(5))
    early = sessions.trigger(window.ContinuousEventTimeTrigger.of(Time.milliseconds(7)))
    # The first session fires at 5, where it first ended, and then at 12, 19 and its end.
    assert [result[3] for result in collect(early.process(Listed()))] == [
        [1, 4, 8],
        *[[1, 4, 8, 12, 16]] * 3,
        *[[40]] * 2,
    ]

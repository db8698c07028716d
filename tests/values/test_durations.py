import pickle
from datetime import timedelta

import pytest

from headrace._engine.core.durations import to_millis
from headrace.common.time import Duration, Instant, Time


@pytest.mark.parametrize(
    ("value", "millis"),
    [
        (Time.seconds(1.1), 1_100),
        (Time.days(1), 86_400_000),
        (Duration.of_minutes(2), 120_000),
        (Duration.of_nanos(-1_900_000), -1),
        (timedelta(hours=1, microseconds=1_500), 3_600_001),
    ],
)
def test_to_millis(value, millis):
    assert to_millis("of", value) == millis


def test_wrong_arguments_name_the_call():
    with pytest.raises(TypeError, match=r"allowed\(\) needs a Time.*int 5"):
        to_millis("allowed", 5)
    with pytest.raises(TypeError, match=r"Time\.seconds\(\)"):
        Time.seconds("5")
    with pytest.raises(ValueError, match=r"Duration\.of_days\(\)"):
        Duration.of_days(float("inf"))


@pytest.mark.parametrize("millis", [-1_001, -1, 0, 1_005])
def test_instants_keep_their_milliseconds(millis):
    assert Instant.of_epoch_milli(millis).to_epoch_milli() == millis


@pytest.mark.parametrize("value", [Time.hours(1), Duration.of_nanos(3), Instant(1, 2)])
def test_pickles_name_only_the_public_module(value):
    data = pickle.dumps(value)
    assert {pickle.loads(data)} == {value}
    assert b"_engine" not in data

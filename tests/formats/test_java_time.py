from datetime import datetime

import pytest

from headrace.datastream.connectors._java_time import formatter


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("yyyy-MM-dd--HH", "2024-02-09--00"),
        ("'dt='uuuu-MM-dd/'h='HH", "dt=2024-02-09/h=00"),
        ("yy/M/d DDD", "24/2/9 040"),
        ("EEE MMM MMMM", "Fri Feb February"),
        ("hh:mm:ss.SSS a", "12:05:07.012 AM"),
        ("H 'o''clock' ''", "0 o'clock '"),
    ],
)
def test_patterns(pattern, text):
    assert formatter(pattern)(datetime(2024, 2, 9, 0, 5, 7, 12_345)) == text


@pytest.mark.parametrize(
    ("pattern", "message"), [("YYYY-MM", "'YYYY'"), ("dt=yyyy", "'t'"), ("'dt=yyyy", "quote")]
)
def test_bad_patterns_fail_at_once(pattern, message):
    with pytest.raises(ValueError, match=message):
        formatter(pattern)

"""The key and the origin in a failure's report, and the settings that change it."""

import io

import pytest

from headrace.errors import InvalidJobError, JobExecutionError
from support.jobs import new_env


def parse(line):
    site, flow = line.split()
    return site, int(flow)


def share(pair):
    return 100 // pair[1]


def report(stream):
    with pytest.raises(JobExecutionError) as caught:
        stream.get_execution_environment().execute("flows")
    return str(caught.value)


@pytest.fixture
def flows(tmp_path):
    """Line 2501 of 3000 has the flow 0."""
    path = tmp_path / "flows"
    path.write_text("".join(f"site{n % 7} {n - 2500}\n" for n in range(3000)))

    def by_site(settings=None, parallelism=1, parse=parse):
        lines = new_env(settings, parallelism).read_text_file(path)
        return lines.map(parse).filter(lambda pair: pair[1] != 1).key_by(lambda pair: pair[0])

    return by_site


@pytest.mark.parametrize(
    ("tier", "is_chained", "parallelism"),
    [
        ("off", True, 1),
        ("always", True, 1),
        ("off", False, 1),
        pytest.param("off", True, 2, marks=pytest.mark.thorough),
    ],
)
def test_the_key_and_the_line_are_named(flows, tmp_path, tier, is_chained, parallelism):
    settings = {"execution.native-tier": tier, "pipeline.operator-chaining": is_chained}
    assert report(flows(settings, parallelism).map(share)).splitlines()[-3:] == [
        "Key: 'site1'",
        "Record: ('site1', 0)",
        f"From: {tmp_path}/flows, line 2501",
    ]


def test_with_restarts_the_report_stays_short(flows, tmp_path, capsys):
    settings = {
        "execution.checkpointing.interval": "1 h",
        "restart-strategy.exponential-delay.initial-backoff": 1,
    }
    text = report(flows(settings).map(share))
    assert f"From: {tmp_path}/flows, line 2501\nThe same error came 3 times" in text
    assert len((capsys.readouterr().err + text).splitlines()) <= 15


@pytest.mark.parametrize("is_full", [False, True])
def test_records_can_be_hidden(is_full):
    env = new_env(
        {"execution.errors.hide-records": True, "execution.errors.full-traceback": is_full}
    )
    text = report(env.from_collection(["secret"]).key_by(str).map(lambda word: int(word)))
    assert "secret" not in text.replace('["secret"]', "")  # the test's own line is shown
    assert ", ValueError\n" in text
    assert text.endswith("From: the collection, item 0")


def test_bad_input_is_hidden_but_placed(tmp_path, capsys):
    (tmp_path / "a").write_bytes(b"good\nsecret\xff\n")
    env = new_env({"execution.errors.hide-records": True})
    text = report(env.read_text_file(tmp_path / "a"))
    assert f"BadRecordError at {tmp_path}/a, line 2" in text
    env.read_text_file(tmp_path / "a").skip_bad_records()
    env.execute()
    text += capsys.readouterr().err
    assert (text.count("line 2"), "secret" in text) == (2, False)


def test_the_full_traceback_has_the_engines_frames(flows):
    text = report(flows({"execution.errors.full-traceback": True}).map(share))
    assert "Traceback (most recent call last)" in text
    assert "_engine/worker/task.py" in text


def test_pdb_opens_in_the_failing_frame_and_nothing_restarts(flows, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("p pair[0].upper()\nquit\n"))
    settings = {"execution.errors.pdb": True, "execution.checkpointing.interval": "1 h"}
    assert "ZeroDivisionError" in report(flows(settings).map(share))
    printed = capsys.readouterr()
    assert "'SITE1'" in printed.out
    assert "restarting" not in printed.err
    with pytest.raises(InvalidJobError, match="needs parallelism 1"):
        flows(settings, 2).get_execution_environment().execute()

"""What a job remembers: its points and events, their file, and `headrace dashboard`."""

import json
import os
import signal
import stat
from itertools import pairwise
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from headrace._engine.monitor import dashboard
from headrace._engine.monitor.history.archive import read_history
from headrace._engine.monitor.history.series import Point, Series
from headrace._engine.monitor.history.timeline import Event, Timeline
from headrace.cli import main
from headrace.common import WatermarkStrategy
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from headrace.errors import JobExecutionError
from support.jobs import new_env, wait_until
from support.remembered import HOUR_MS, OFTEN, history_of, saved_files
from support.scripted import Feed, Ledger
from support.troubled import CHECKPOINTS, TOLERANT, Troubled, fill_the_disk, restarts
from support.watching import WEB

TOKEN = "a-token-of-enough-length"
SECRET = "card-4111"
HIDING = {"execution.errors.hide-records": True}
ENDLESS = """
import time
from headrace.datastream import SourceFunction, StreamExecutionEnvironment

class Ticks(SourceFunction):
    def run(self, ctx):
        while True:
            ctx.collect(1)
            time.sleep(0.01)

env = StreamExecutionEnvironment.get_execution_environment()
env.add_source(Ticks(), "ticks").map(abs)
env.execute("endless")
"""


def run(settings=WEB, name="short"):
    env = new_env(settings)
    env.from_collection([1, 2, 3]).map(abs)
    env.execute(name)


def fail_on_the_secret(settings):
    env = new_env(WEB | settings)
    env.from_collection([SECRET]).map(int)
    with pytest.raises(JobExecutionError):
        env.execute("short")


def kinds(history):
    return [each.kind for each in history.timeline.events]


def get(url):
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=60) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()


def test_old_points_are_thinned_and_keep_their_sums_and_peaks():
    series, day_ms = Series(), 24 * HOUR_MS
    for start in range(0, 2 * day_ms, 5000):
        is_bad = start == 3 * HOUR_MS + 5000
        series.add(Point(start, start + 5000, 10, restarts=int(is_bad), lag_ms=900 * is_bad))
    points = [*series.points()]
    assert (points[0].start_ms, points[-1].end_ms) == (0, 2 * day_ms)
    assert all(one.end_ms == other.start_ms for one, other in pairwise(points))
    assert sum(each.records_in for each in points) == 10 * 2 * day_ms // 5000
    for age_ms, width_ms in (HOUR_MS, 5000), (day_ms, 60_000), (2 * day_ms, 900_000):
        recent = [each for each in points if each.start_ms >= 2 * day_ms - age_ms]
        assert max(each.end_ms - each.start_ms for each in recent) == width_ms
    [bad] = [each for each in points if each.restarts]
    assert (bad.start_ms, bad.restarts, bad.lag_ms) == (3 * HOUR_MS, 1, 900)

    for start in range(2 * day_ms, 40 * day_ms, 600_000):
        series.add(Point(start, start + 600_000))
    assert len([*series.points()]) == 720 + 1440 + 672


def test_points_stay_in_order_when_the_clock_is_set_back():
    series = Series()
    for start in 0, 10, 20, 30, 15:
        series.add(Point(start, start + 10))
    assert [each.start_ms for each in series.points()] == [0, 15]


def test_a_trouble_that_comes_and_goes_neither_floods_the_timeline_nor_hides_an_outage():
    timeline = Timeline()

    def stall(began_ms, ended_ms):
        is_new = timeline.update([Event("watermark", "east", "x" * 9999, began_ms, None)], began_ms)
        timeline.update([], ended_ms)
        return is_new

    timeline.mark("started", "", 0)
    assert stall(1000, 2000) and not stall(30_000, HOUR_MS)
    for began_ms in range(2 * HOUR_MS, 20 * HOUR_MS, 120_000):
        assert stall(began_ms, began_ms + 5000)
    assert len(timeline.events) == 200 and len(dashboard.encode(timeline)) < 200_000
    times = [(each.began_ms, each.ended_ms) for each in timeline.events]
    assert times[:2] == [(0, 0), (1000, HOUR_MS)] and times[-1][0] == began_ms


def test_a_job_that_nobody_watches_is_measured_through_a_restart(watch, tmp_path, own_state_folder):
    job = Troubled(tmp_path, OFTEN | CHECKPOINTS | restarts(1), failures=1)
    watched = watch(job.env)

    def saved_points():
        files = saved_files(own_state_folder)
        return [*read_history(files[0]).series.points()] if files else []

    wait_until(lambda: any(p.lag_ms and p.state_bytes and p.checkpoint_ms for p in saved_points()))
    job.fail()
    wait_until(lambda: sum(point.restarts for point in saved_points()) == 1)
    job.finish()
    watched.client.get_job_execution_result().result()

    history, points = read_history(*saved_files(own_state_folder)), saved_points()
    read = sum(each["records_in"] for each in history.view["operators"] if each["is_source"])
    assert sum(each.records_in for each in points) == read >= 4
    assert {each.end_ms - each.lag_ms for each in points if each.lag_ms} == {8999}
    assert (history.view["state"], history.view["late"]) == ("finished", 2)
    [restart] = [each for each in history.timeline.events if each.kind == "restart"]
    assert "fuse number 1 has blown" in restart.message
    assert restart.began_ms == history.view["failures"][0]["time"] <= restart.ended_ms
    assert (kinds(history)[0], kinds(history)[-1]) == ("started", "finished")


def test_measurements_in_one_millisecond_lose_no_records(
    watch, tmp_path, own_state_folder, monkeypatch
):
    monkeypatch.setattr("headrace._engine.monitor.history.recorder._now_ms", lambda: 10**12)
    job = Troubled(tmp_path, OFTEN)
    watched = watch(job.env)
    wait_until(lambda: sum(each.records_in for each in history_of(watched)[0]) == 3)
    watched.client.cancel().result()
    points = read_history(*saved_files(own_state_folder)).series.points()
    assert sum(each.records_in for each in points) == 3


def test_failed_checkpoints_are_in_the_history(watch, tmp_path, monkeypatch):
    fill_the_disk(monkeypatch)
    job = watch(Troubled(tmp_path, OFTEN | TOLERANT).env)
    wait_until(lambda: sum(each.failed_checkpoints for each in history_of(job)[0]) >= 3)
    [event] = [each for each in history_of(job)[1] if each["kind"] == "failed-checkpoints"]
    assert "No space left" in event["message"] and event["ended_ms"] is None


def test_the_next_run_goes_on_with_a_file_that_is_private_and_has_no_token(
    own_state_folder, tmp_path
):
    mask = os.umask(0)
    try:
        for settings in WEB, WEB | {"rest.token": TOKEN}:
            env = new_env(settings)
            env.from_collection([1, 2, 3]).filter(lambda n: n > 1).sink_to(Ledger(tmp_path))
            env.execute("short")
            [path] = saved_files(own_state_folder)
            assert "token" not in path.read_text()
    finally:
        os.umask(mask)
    modes = {stat.S_IMODE(each.stat().st_mode) for each in path.parent.iterdir()}
    assert (stat.S_IMODE(path.parent.stat().st_mode), modes) == (0o700, {0o600})
    history = read_history(path)
    assert kinds(history) == ["started", "finished"] * 2
    points = [*history.series.points()]
    assert (sum(p.records_in for p in points), sum(p.records_out for p in points)) == (6, 4)


@pytest.mark.parametrize(
    "settings", [{}, WEB | {"rest.history.interval": 0}, WEB | {"rest.history.dir": ""}]
)
def test_nothing_is_written_without_a_dashboard_or_if_so_configured(own_state_folder, settings):
    run(settings)
    assert [*own_state_folder.iterdir()] == []


def test_two_runs_at_once_have_a_file_each_and_only_the_files_of_old_jobs_go(
    watch, tmp_path, own_state_folder, monkeypatch
):
    monkeypatch.setattr("headrace._engine.monitor.history.archive._KEPT_FILES", 3)
    env = new_env(WEB | OFTEN)
    env.from_source(Feed(tmp_path, [], bounded=False), WatermarkStrategy.no_watermarks(), "feed")
    watch(env, "twin")
    [running] = wait_until(lambda: saved_files(own_state_folder))
    (running.parent / "notes.json").touch()
    run(name="twin")
    assert len(saved_files(own_state_folder)) == 2
    for name in "abcd":
        run(name=name)
    names = {read_history(each).view["job"]["name"] for each in saved_files(own_state_folder)}
    assert {"twin", "d"} <= names <= {"twin", "b", "c", "d"}
    assert running.exists() and (running.parent / "notes.json").exists()


def test_trouble_with_the_file_is_named_and_the_job_runs(own_state_folder, tmp_path, diagnostics):
    (tmp_path / "file").touch()
    for folder, cause in (tmp_path / "file/history", "Not a directory"), ("s3://a/b", "local path"):
        run(WEB | {"rest.history.dir": str(folder)})
        assert cause in diagnostics.text
    run()
    [path] = saved_files(own_state_folder)
    path.write_bytes(path.read_bytes()[:200])
    run()
    assert f"starts anew, since the history in {path} is damaged" in diagnostics.text
    assert kinds(read_history(path)) == ["started", "finished"]


def test_a_name_that_is_not_unicode_is_kept_as_an_escape():
    assert json.loads(dashboard.encode({"name": "é\\\udcff"})) == {"name": "é\\\\udcff"}


def test_hide_records_keeps_them_out_of_the_file_and_takes_earlier_ones_out(own_state_folder):
    fail_on_the_secret({})
    [path] = saved_files(own_state_folder)
    assert SECRET in path.read_text()
    fail_on_the_secret(HIDING)
    assert SECRET not in path.read_text() and "ValueError" in path.read_text()
    assert kinds(read_history(path)) == ["started", "failed"] * 2


def test_hide_records_hides_a_hot_key(watch, own_state_folder):
    env = new_env(WEB | OFTEN | HIDING)
    numbers = env.from_source(
        NumberSequenceSource(0, 10**12), WatermarkStrategy.no_watermarks(), "n"
    )
    numbers.key_by(lambda n: SECRET if n % 10 else str(n % 70)).reduce(max)
    job = watch(env)
    assert job.finding("hot-key")["key"] == "(hidden)"
    assert SECRET not in job.request("/_dashboard/view?history=").text
    job.client.cancel().result()
    assert SECRET not in saved_files(own_state_folder)[0].read_text()


def test_the_command_lists_jobs_and_says_why_it_cannot_serve_one(
    watch, tmp_path, own_state_folder, capsys
):
    assert main(["dashboard"]) == 0 and "No job has a history" in capsys.readouterr().out
    watch(Troubled(tmp_path, OFTEN).env, "alive")
    wait_until(lambda: saved_files(own_state_folder))
    run()
    assert main(["dashboard"]) == 0
    rows = {line.split()[-1]: line.split()[1] for line in capsys.readouterr().out.splitlines()}
    assert rows.keys() == {"NAME", "alive", "short"} and rows["short"] == "FINISHED"
    for name, cause in ("alive", "is still running"), ("other", "no job with the name or id"):
        assert main(["dashboard", name]) == 1 and cause in capsys.readouterr().err


@pytest.mark.thorough
def test_the_server_of_an_ended_job_keeps_the_rules_for_tokens_and_records(shell):
    fail_on_the_secret({})
    server = shell.headrace("dashboard", "short")
    home, query = server.says(r"the dashboard is at (\S+/)(\?token=\w{48})\n").groups()
    assert [get(home + path)[0] for path in ("", "_dashboard/view", "?token=wrong")] == [401] * 3
    assert SECRET in get(f"{home}_dashboard/view{query}&history=")[1]

    hiding = "-D", "execution.errors.hide-records=true"
    server = shell.headrace("dashboard", "-D", f"rest.token={TOKEN}", *hiding, "short")
    home = server.says(r"the dashboard is at (\S+/)\n")[1]
    assert get(f"{home}_dashboard/view{query}")[0] == 401
    status, text = get(f"{home}_dashboard/view?token={TOKEN}&history=")
    assert (status, json.loads(text)["state"]) == (200, "failed")
    assert SECRET not in text and TOKEN not in server.err

    for setting, cause in ("rest.token=short", "at least 16"), ("security.ssl.enabled=true", "TLS"):
        assert cause in shell.headrace("dashboard", "-D", setting, "short").ends(1).err


@pytest.mark.thorough
def test_a_job_that_is_suspended_and_then_killed_is_remembered_so(shell, own_state_folder):
    impatient = "import headrace._engine.monitor.history.recorder as r; r._ABSENCE_MS = 1000"
    (shell.folder / "job.py").write_text(impatient + ENDLESS)
    job = shell.headrace("run", "--web", "-D", "rest.history.interval=50ms", "job.py")
    [path] = job.until(lambda: saved_files(own_state_folder))
    job.signal_all(signal.SIGSTOP)
    shell.start("sleep", 1.5).ends()
    job.signal_all(signal.SIGCONT)
    job.until(lambda: "not-answering" in kinds(read_history(path)))
    job.kill()
    assert "KILLED" in shell.headrace("dashboard").ends().out

    job = shell.headrace("run", "--web", "job.py")
    job.until(lambda: kinds(read_history(path)).count("started") == 2)
    assert "killed" in kinds(read_history(path))

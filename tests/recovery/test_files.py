"""Positions in input files, and the last commit of output files."""

import pytest

from headrace.datastream.connectors.file_system import RollingPolicy
from support.jobs import committed_lines, file_sink, new_env, wait_until

WATCHER = """
import os, time
from headrace.common import Duration, Encoder, WatermarkStrategy
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import *

def count(line):
    if not os.path.exists("hurry"):
        time.sleep(0.005)
    return line, 1

env = StreamExecutionEnvironment.get_execution_environment()
env.enable_checkpointing(50).get_checkpoint_config().set_checkpoint_storage_dir("checkpoints")
files = FileSource.for_record_stream_format(StreamFormat.text_line_format(), "in")
soon = Duration.of_millis(50)
source = files.monitor_continuously(soon, quiet_period=soon).build()
sink = FileSink.for_row_format("out", Encoder.simple_string_encoder())
(
    env.from_source(source, WatermarkStrategy.no_watermarks(), "in")
    .map(count)
    .key_by(lambda pair: pair[0])
    .reduce(lambda a, b: (a[0], a[1] + b[1]))
    .map(lambda pair: f"{pair[0]} {pair[1]}")
    .sink_to(sink.with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy()).build())
)
env.execute()
"""


def test_a_watched_folder_killed_in_mid_file_counts_each_line_once(shell, tmp_path):
    expected = []

    def add_files(numbers):
        for number in numbers:
            lines = [f"größe-水-🌊-{number}-{n}" for n in range(20_000 if number == 0 else 40)]
            (tmp_path / "draft").write_text("\n".join(lines), "utf-8")
            (tmp_path / "draft").rename(tmp_path / "in" / f"{number:02}.txt")
            expected.extend(f"{line} 1" for line in lines)

    def output():
        return committed_lines(tmp_path / "out")

    (tmp_path / "watcher.py").write_text(WATCHER)
    (tmp_path / "in").mkdir()
    add_files(range(50))
    job = shell.headrace("run", "-Dparallelism.default=2", "watcher.py")
    job.until(lambda: "größe-水-🌊-0-10 1" in output())
    job.kill()
    assert "größe-水-🌊-0-19999 1" not in output()

    add_files(range(50, 55))
    (tmp_path / "hurry").touch()
    job = shell.headrace("run", "-Dparallelism.default=3", "watcher.py")
    job.says("resuming 'watcher-1'")
    add_files(range(55, 60))
    job.until(lambda: set(output()) >= set(expected))
    shell.headrace("stop", "watcher-1").ends()
    job.ends()
    assert sorted(output()) == sorted(expected)


TEN = [str(number) for number in range(10)]


def write_ten(env, folder):
    env.from_collection(TEN).sink_to(file_sink(folder, RollingPolicy.default_rolling_policy()))


@pytest.mark.parametrize("parallelism", [1, 2])
@pytest.mark.parametrize("settings", [{}, {"execution.checkpointing.interval": "1 h"}])
def test_the_end_of_the_input_commits_everything(tmp_path, settings, parallelism):
    env = new_env(settings, parallelism)
    write_ten(env, tmp_path)
    env.execute()
    assert sorted(committed_lines(tmp_path)) == TEN
    assert not list(tmp_path.rglob(".*"))


def test_a_branch_that_has_ended_commits_while_another_runs_on(ticking, tmp_path):
    env = ticking.env({"execution.checkpointing.interval": 20})
    write_ten(env, tmp_path / "out")
    ticking.start(env)
    wait_until(lambda: committed_lines(tmp_path / "out") == TEN)
    assert not list((tmp_path / "out").rglob(".*"))

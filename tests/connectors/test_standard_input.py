import signal
import subprocess
import sys

import pytest

from support.jobs import committed_lines, wait_until

JOB = """
import sys
from headrace.common import Encoder, WatermarkStrategy
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import FileSink, RollingPolicy
from headrace.datastream.connectors.standard_input import StandardInputSource

env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(int(sys.argv[1]))
env.enable_checkpointing(20).get_checkpoint_config().set_checkpoint_storage_dir("checkpoints")
source = StandardInputSource(live="live" in sys.argv, max_line_bytes=100_000)
lines = env.from_source(source, WatermarkStrategy.no_watermarks(), "in")
lines.get_bad_records().map(str).print()
sink = FileSink.for_row_format("out", Encoder.simple_string_encoder())
lines.sink_to(sink.with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy()).build())
env.execute("job")
"""


def run(folder, data, *arguments):
    command = [sys.executable, "-c", JOB, *arguments]
    return subprocess.run(command, input=data, cwd=folder, capture_output=True)


def kill_after_two_lines(folder, *arguments):
    command = [sys.executable, "-c", JOB, "1", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=folder) as job:
        job.stdin.write(b"a\nb\nhalf")
        job.stdin.flush()
        wait_until(lambda: committed_lines(folder / "out") == ["a", "b"])
        job.send_signal(signal.SIGKILL)


def test_lines_are_read_as_people_save_them(tmp_path):
    job = run(tmp_path, b"\xef\xbb\xbfone\r\n\n\xff\n" + "é".encode() * 40_000, "2")
    assert committed_lines(tmp_path / "out") == ["one", "", "é" * 40_000]
    assert job.stdout.endswith(b"standard input, line 3: byte 1 is not UTF-8 (input: b'\\xff')\n")


@pytest.mark.thorough
def test_a_line_past_the_limit_is_refused(tmp_path):
    job = run(tmp_path, b"a\n" + b"x" * 200_000, "1")
    assert b"line 2: the line is longer than the limit of 100,000 bytes" in job.stderr


def test_after_a_kill_the_same_input_is_read_on_and_other_input_is_refused(tmp_path):
    kill_after_two_lines(tmp_path)
    assert b"does not begin with the 2 lines" in run(tmp_path, b"c\nd\ne\n", "1").stderr
    assert run(tmp_path, b"a\nb\nhalf a line\n", "1").returncode == 0
    assert sorted(committed_lines(tmp_path / "out")) == ["a", "b", "half a line"]


@pytest.mark.thorough
def test_live_input_goes_on_with_what_comes_and_says_so(tmp_path):
    kill_after_two_lines(tmp_path, "live")
    assert (
        b"lines read after the last checkpoint are lost" in run(tmp_path, b"c", "1", "live").stderr
    )
    assert sorted(committed_lines(tmp_path / "out")) == ["a", "b", "c"]

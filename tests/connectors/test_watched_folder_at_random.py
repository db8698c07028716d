"""Files are written, appended to, renamed, rotated and deleted at random under a reader."""

import random
import time
from collections import Counter

import pytest

from support.jobs import committed_lines
from support.log_writer import LogWriter
from support.processes import shell  # noqa: F401
from support.watched import Watched

thorough, exhaustive = pytest.mark.thorough, pytest.mark.exhaustive


def seeds(*ranges_and_marks):
    return [pytest.param(seed, marks=marks) for each, marks in ranges_and_marks for seed in each]


def check(output, writer, reported):
    """Each line is output once, but for those of files that the job says it could not finish."""
    assert not [line for line, times in Counter(output).items() if times > 1], writer.done
    assert not set(output) - set(writer.written), writer.done
    assert not set(writer.written) - set(output) - reported, writer.done


@pytest.mark.parametrize(
    "seed", seeds((range(8), ()), (range(8, 60), thorough), (range(60, 1000), exhaustive))
)
def test_each_line_is_read_once_or_reported_as_lost(tmp_path, diagnostics, seed):
    """Listings, reads and restores fall anywhere among the writer's steps."""
    rng, watched, reported = random.Random(seed), Watched(tmp_path), set()
    checkpoint = {}, 0

    def pause():
        nonlocal checkpoint
        if rng.random() < 0.5:
            watched.list(rng.choice([0.01, 0.3, 0.6]))
        if rng.random() < 0.4:
            watched.read(batches=rng.choice([1, 2, None]))
        if rng.random() < 0.3:
            checkpoint = {**watched.positions}, len(watched.records)
        if rng.random() < 0.15:
            watched.positions, watched.records = {**checkpoint[0]}, watched.records[: checkpoint[1]]
            watched.open_splits = set(watched.positions)
            watched.restore()

    def destroy(path, action):
        nonlocal checkpoint
        # The source cannot report what it has never seen, nor tell a copy from what it never saw.
        for _ in range(8):
            watched.list(1)
        unread = set(path.read_text().splitlines()) - set(watched.records)
        diagnostics.clear()
        action()
        if not unread:
            checkpoint = {**watched.positions}, len(watched.records)
            return
        watched.settle()
        assert f"{path} was " in diagnostics.text
        reported.update(unread)
        checkpoint = {**watched.positions}, len(watched.records)

    writer = LogWriter(tmp_path, rng, pause)
    for _ in range(30):
        writer.act(destroy)
    watched.settle()
    check(watched.records, writer, reported)
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size]
    assert len(watched.positions) == len(files)


JOB = """
from headrace.common import Duration, Encoder, WatermarkStrategy
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import *

env = StreamExecutionEnvironment.get_execution_environment()
env.enable_checkpointing(50).get_checkpoint_config().set_checkpoint_storage_dir("checkpoints")
files = FileSource.for_record_stream_format(StreamFormat.text_line_format(), "in")
# No pause of the test's may pass for the end of a line or of a rotation, however slow the machine.
source = files.monitor_continuously(Duration.of_millis(20), quiet_period=Duration.of_seconds(30))
sink = FileSink.for_row_format("out", Encoder.simple_string_encoder())
sink = sink.with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy())
env.from_source(source.build(), WatermarkStrategy.no_watermarks(), "in").rebalance().sink_to(
    sink.build()
)
env.execute("watch")
"""


@pytest.mark.parametrize("seed", seeds((range(2), thorough), (range(2, 20), exhaustive)))
def test_a_job_that_is_killed_and_rescaled_outputs_each_line_once(shell, tmp_path, seed):  # noqa: F811
    rng, jobs = random.Random(seed), []
    (tmp_path / "job.py").write_text(JOB)

    def output():
        return committed_lines(tmp_path / "out")

    def start():
        tier = f"-Dexecution.native-tier={rng.choice(['off', 'auto'])}"
        jobs.append(
            shell.headrace("run", f"-Dparallelism.default={rng.randint(1, 3)}", tier, "job.py")
        )

    def pause():
        time.sleep(rng.choice([0, 0.01, 0.06]))
        if rng.random() < 0.08:
            jobs[-1].kill()
            start()

    def catch_up():
        jobs[-1].until(lambda: set(output()) >= set(writer.written))

    def destroy(_, action):
        catch_up()
        action()

    writer = LogWriter(tmp_path / "in", rng, pause)
    start()
    for number in range(50):
        writer.act(destroy)
        if number % 10 == 0:
            catch_up()
    catch_up()

    # What is truncated away while the job is down is lost, and the job must say so.
    writer.pause = lambda: None
    writer.create(None)
    catch_up()
    jobs[-1].kill()
    read, log = len(writer.written), writer.logs[-1]
    writer.append(log)
    lost = set(writer.written[read:])
    log.write_text("")
    writer.append(log)
    start()
    jobs[-1].says(f"{log} was truncated")
    jobs[-1].until(lambda: writer.written[-1] in output())
    shell.headrace("stop", "watch").ends()
    jobs[-1].ends()
    check(output(), writer, lost)

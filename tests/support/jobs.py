"""Building jobs in the test's own process, and reading their output."""

import time
from pathlib import Path
from types import SimpleNamespace

from headrace.common import Configuration, Encoder
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import BucketAssigner, FileSink, RollingPolicy

PATIENCE = SimpleNamespace(seconds=300)
"""How long a wait may take. Each test sets it below its own limit, so that the wait explains."""
IMPATIENT_CLIENTS = {
    "s3.connection.timeout": "2 s",
    "s3.attempts.maximum": 1,  # the server may have closed a connection that was kept
    "flink.hadoop.ipc.client.rpc-timeout.ms": 2000,
}


def new_env(settings=None, parallelism=1):
    configuration = Configuration()
    for key, value in (settings or {}).items():
        configuration.set_string(key, str(value))
    env = StreamExecutionEnvironment.get_execution_environment(configuration)
    return env.set_parallelism(parallelism)


def collect(stream):
    with stream.execute_and_collect() as results:
        return list(results)


def file_sink(folder, policy=None):
    """Writes straight into `folder`, and by default publishes at every checkpoint."""
    return (
        FileSink.for_row_format(str(folder), Encoder.simple_string_encoder())
        .with_bucket_assigner(BucketAssigner.base_path_bucket_assigner())
        .with_rolling_policy(policy or RollingPolicy.on_checkpoint_rolling_policy())
        .build()
    )


def committed_files(folder):
    """The text of each published file, by its path."""
    paths = sorted(Path(folder).rglob("[!.]*"))
    return {path: path.read_text() for path in paths if path.is_file()}


def committed_lines(folder):
    return [line for text in committed_files(folder).values() for line in text.splitlines()]


def wait_until(condition, seconds=None):
    """Return the condition's first true value. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + (seconds or PATIENCE.seconds)
    while True:
        began = time.thread_time()
        if value := condition():
            return value
        assert time.monotonic() < deadline, "the condition never came true"
        # A costly condition must not starve a job that runs in a thread of this process.
        time.sleep(0.005 + min(1, 10 * (time.thread_time() - began)))

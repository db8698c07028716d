"""What a checkpoint costs the coordinator, with many simulated workers.

The supervisor, the plan and the local storage are real. Each simulated task acknowledges with a
copy of what the same task wrote in a real run at parallelism 2, and every message is pickled as it
would be on a link. The time is the supervisor's alone, and has no network in it.
"""

import argparse
import pickle
import random
import statistics
import tempfile
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

from headrace._engine.checkpoint.reading import read_metadata
from headrace._engine.checkpoint.store import Submission
from headrace._engine.checkpoint.writing import TaskPart
from headrace._engine.core.clock import Clock
from headrace._engine.core.elements import Barrier
from headrace._engine.plan.planner import plan_job
from headrace._engine.protocol.messages import Acknowledge, Ready
from headrace._engine.supervisor.supervisor import Supervisor
from headrace.common import Configuration, Encoder, Time, WatermarkStrategy
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import FileSink
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from headrace.datastream.window import TumblingEventTimeWindows

CHECKPOINTS = 9


def build(folder, workers):
    settings = {
        "parallelism.default": workers,
        "pipeline.max-parallelism": 4096,
        "execution.checkpointing.dir": f"{folder}/checkpoints",
        "execution.checkpointing.interval": "10 ms",
    }
    env = StreamExecutionEnvironment.get_execution_environment(Configuration.from_dict(settings))
    in_order = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(lambda n, _: n)
    (
        env.from_source(NumberSequenceSource(0, 10**12), in_order, "numbers")
        .key_by(lambda n: n % 1000)
        .window(TumblingEventTimeWindows.of(Time.seconds(10)))
        .reduce(max)
        .sink_to(FileSink.for_row_format(f"{folder}/out", Encoder.simple_string_encoder()).build())
    )
    return env


def real_metadata():
    with tempfile.TemporaryDirectory() as folder:
        job = build(folder, 2).execute_async("sample")
        time.sleep(2)
        return read_metadata(job.stop_with_savepoint(False).result())


class Workers:
    def __init__(self, sample):
        self.sample = sample
        self.reports = deque()
        self.barrier = None

    def start(self, deployments):
        self.plan, self.attempt = deployments[0].plan, deployments[0].attempt.number
        self.reports += (pickle.dumps(Ready(each.worker)) for each in deployments)

    def send(self, worker, message):
        pickle.dumps(message)
        if isinstance(message, Barrier):
            self.barrier = message

    def acknowledge(self):
        barrier, self.barrier = self.barrier, None
        for chain, subtask in self.plan.tasks():
            name, part = f"task-{chain}-{subtask}", TaskPart(subtask, {})
            for key in self.plan.chains[chain].operators:
                state = self.sample.operators[key].subtasks[0]
                part.states[key] = replace(state, file=state.file and name)
                if state.file:
                    part.files[name] = self.sample.files[state.file]
            message = Acknowledge(barrier.checkpoint_id, (chain, subtask), part)
            self.reports.append(pickle.dumps(message))

    def submit(self, lane, work):
        """The deletion of the last checkpoint, which a real supervisor leaves to another thread."""
        work()

    def stuck(self):
        return []

    def stop(self, grace_seconds):
        self.reports.clear()


def measure(sample, count):
    with tempfile.TemporaryDirectory() as folder:
        env, workers = build(folder, count), Workers(sample)
        plan, serializer = plan_job("simulated", env._nodes, env._settings)
        supervisor = Supervisor(
            plan, serializer, workers, workers, Clock(), random.Random(), Submission()
        )

        def work_off():
            began = time.perf_counter()
            supervisor.tick()
            while workers.reports:
                supervisor.handle((workers.attempt, pickle.loads(workers.reports.popleft())))
                supervisor.tick()
            return time.perf_counter() - began

        seconds = []
        for _ in range(CHECKPOINTS):
            while not workers.barrier:
                work_off()
            workers.acknowledge()
            seconds.append(work_off())
        latest = supervisor.store.latest
        size = Path(latest.folder, "_metadata").stat().st_size
        supervisor.store.close()
    print(
        f"{count:5} workers: {statistics.median(seconds) * 1000:7.1f} ms a checkpoint, "
        f"_metadata {size / 1000:7.1f} kB, {len(pickle.dumps(latest)) / 1000:7.1f} kB to each "
        "worker at a restore"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workers", nargs="*", type=int, default=[10, 100, 1000])
    counts, metadata = parser.parse_args().workers, real_metadata()
    for each in counts:
        measure(metadata, each)

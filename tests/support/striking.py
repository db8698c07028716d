"""Numbers for a sink, and a SIGKILL at a chosen moment of one of its commits."""

import os
import signal
from pathlib import Path

from headrace.common import WatermarkStrategy
from headrace.datastream import MapFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.base import Source

SPLITS, PER_SPLIT = 3, 200


class Numbers(Source):
    """Each split gives a quarter of its numbers for each checkpoint."""

    checkpoints = 0

    def list_splits(self, parallelism):
        return [str(n) for n in range(SPLITS)]

    def has_finite_splits(self):
        return False

    def notify_checkpoint_complete(self, checkpoint_id, positions):
        self.checkpoints += 1

    def read(self, split, position):
        done, seen = position or 0, -1
        while done < PER_SPLIT:
            count = 0 if seen == self.checkpoints else PER_SPLIT // 4
            first, done, seen = int(split) * PER_SPLIT + done, done + count, self.checkpoints
            yield list(range(first, first + count)), done


class Strike(MapFunction):
    """Kills the whole job just before or after the last subtask's second call of a method."""

    def __init__(self, owner, method):
        self.owner, self.method = owner, method

    def open(self, context):
        moment = os.environ.get("STRIKE")
        last = context.get_number_of_parallel_subtasks() - 1
        if not moment or context.get_index_of_this_subtask() != last:
            return
        original, calls = getattr(self.owner, self.method), []

        def striking(*arguments):
            calls.append(None)
            if len(calls) == 2 and moment == "before":
                os.killpg(0, signal.SIGKILL)
            result = original(*arguments)
            if len(calls) == 2:
                os.killpg(0, signal.SIGKILL)
            return result

        setattr(self.owner, self.method, striking)

    def map(self, value):
        return value


def numbers(strike):
    env = StreamExecutionEnvironment.get_execution_environment()
    env.enable_checkpointing(100).get_checkpoint_config().set_checkpoint_storage_dir("checkpoints")
    return env, env.from_source(Numbers(), WatermarkStrategy.no_watermarks(), "n").map(strike)


def run(shell, script, parallelism, strike=""):
    """Start `script`, which can import the support modules."""
    (shell.folder / "job.py").write_text(script)
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    return shell.headrace(
        "run", "-D", f"parallelism.default={parallelism}", "job.py", STRIKE=strike, PYTHONPATH=path
    )

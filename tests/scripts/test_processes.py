"""Processes that a job's functions start behave as they do outside a job."""

import signal
import socket
from pathlib import Path

import psutil
import pytest

from support.jobs import wait_until
from support.processes import HEADRACE

HELPING = Path(__file__).parent / "jobs/helping.py"
thorough = pytest.mark.thorough


@pytest.mark.parametrize(
    "arguments",
    [
        "1 execute fork",
        "1 collect fork",
        pytest.param("1 execute spawn forkserver", marks=thorough),
        pytest.param("2 collect spawn fork forkserver", marks=thorough),
    ],
)
def test_helpers_take_signals_and_the_scripts_functions_and_end_with_the_job(shell, arguments):
    methods = arguments.split()[2:]
    script = shell.python(HELPING, *arguments.split()).ends()

    expected = ["the script runs", *(f"{method} works" for method in methods)]
    assert sorted(script.out.splitlines()) == sorted(expected + ["a helper prints!"] * len(methods))
    assert script.err.count("a helper logs") == len(methods)


AFTER_A_JOB = """
import multiprocessing
from headrace.datastream import StreamExecutionEnvironment

class Squarer(multiprocessing.get_context("spawn").Process):
    def run(self):
        print(self.number**2, __name__)

def square(number):
    squarer = Squarer()
    squarer.number = number
    squarer.start()
    squarer.join()

if __name__ == "__main__":
    env = StreamExecutionEnvironment.get_execution_environment()
    list(env.from_collection([2]).map(square).execute_and_collect())
    square(3)
"""


@thorough
def test_the_scripts_own_helpers_still_import_it_after_a_job(shell, tmp_path):
    (tmp_path / "job.py").write_text(AFTER_A_JOB)

    assert shell.python("job.py").ends().out == "4 __main__\n9 __mp_main__\n"


WITH_PYFLINK = """
import multiprocessing
from pyflink.datastream import StreamExecutionEnvironment

def field(number):
    from pyflink.common import Row
    return Row(number)[0]

def through_pool(number):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(field, [number])

env = StreamExecutionEnvironment.get_execution_environment()
env.from_collection([7]).map(through_pool).print()
env.execute()
"""


@thorough
def test_a_spawned_helper_can_import_pyflink_if_the_job_can(shell, tmp_path):
    (tmp_path / "job.py").write_text(WITH_PYFLINK)

    assert shell.headrace("run", "job.py").ends().out == "7\n"


FORKS = """
import os, sys, time
from headrace.common import Types
from headrace.datastream import KeyedProcessFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.datagen import DataGeneratorSource
from headrace.datastream.state import ValueStateDescriptor

class Forks(KeyedProcessFunction):
    has_forked = False

    def open(self, context):
        self.last = context.get_state(ValueStateDescriptor("last", Types.LONG()))

    def process_element(self, number, ctx):
        self.last.update(number)
        if not self.has_forked and os.listdir("rocksdb"):
            self.has_forked = True
            if not os.fork():
                print(f"helper {os.getpid()} is ready", file=sys.stderr, flush=True)
                time.sleep(1000)

env = StreamExecutionEnvironment.get_execution_environment()
env.add_source(DataGeneratorSource(int, records_per_second=100)).key_by(type(0)).process(Forks())
env.execute("forks")
"""


@thorough
@pytest.mark.parametrize("parallelism", [1, 2])
def test_a_helper_that_outlives_a_killed_job_holds_nothing_of_it(shell, tmp_path, parallelism):
    (tmp_path / "job.py").write_text(FORKS)
    (tmp_path / "rocksdb").mkdir()
    settings = {
        "parallelism.default": parallelism,
        "execution.checkpointing.interval": "100 ms",
        "execution.checkpointing.dir": "checkpoints",
        "state.backend.type": "rocksdb",
        "state.backend.rocksdb.localdir": "rocksdb",
    }
    command = *HEADRACE, "run", "--web", *(f"-D{k}={v}" for k, v in settings.items()), "job.py"
    first = shell.start(*command)
    helper = psutil.Process(int(first.says(r"helper (\d+) is ready")[1]))
    port = int(first.says(r"http://127\.0\.0\.1:(\d+)")[1])
    first.until(lambda: first.err.count("is ready") == parallelism)
    workers, folders = psutil.Process(first.pid).children(), [*tmp_path.glob("rocksdb/*")]
    first.popen.send_signal(signal.SIGKILL)
    first.popen.wait()
    wait_until(lambda: parallelism == 1 or not any(map(is_alive, workers)))

    assert is_alive(helper)
    assert [each for each in helper.net_connections("all") if each.laddr or each.raddr] == []
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    assert "NOT ANSWERING" not in shell.headrace("list").ends().out
    second = shell.start(*command)
    second.says("is ready")
    second.until(lambda: not any(folder.exists() for folder in folders))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


DIES = """
import os, signal, time
from headrace.datastream import MapFunction, StreamExecutionEnvironment

class Dies(MapFunction):
    def map(self, number):
        if not os.fork():
            time.sleep(1000)
        os.kill(os.getpid(), signal.SIGKILL)

env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(2)
env.from_collection([1]).map(Dies()).print()
env.execute()
"""


@thorough
def test_a_helper_does_not_hide_the_death_of_its_worker(shell):
    shell.python("-c", DIES).says("was killed by SIGKILL")

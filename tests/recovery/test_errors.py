"""What a user reads when a function raises, or cannot be sent to workers."""

import re

import pytest

from headrace.errors import JobExecutionError
from support.jobs import collect, new_env

QUICK = "-Drestart-strategy.exponential-delay.initial-backoff=1"
CHAIN = """\
import sys, threading
from headrace.datastream import StreamExecutionEnvironment

class Picky(Exception):
    def __init__(self, field, reason):
        super().__init__(f"{field}: {reason}")

class Locked(Exception):
    def __init__(self):
        super().__init__("held")
        self.lock = threading.Lock()

def third(number):
    if number == 7:
        raise ERROR
    return number

env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(int(sys.argv[1]))
stream = env.from_collection(range(10)).map(abs).filter(lambda n: True)
stream.map(third).name("the third").map(abs).flat_map(lambda n: []).print()
env.execute()
"""


@pytest.mark.parametrize("parallelism", [1, 2])
@pytest.mark.parametrize(
    ("error", "headline"),
    [
        ('ValueError("plain")', "ValueError: plain"),
        ('Picky("age", "too old")', "Picky: age: too old"),
        ("Locked()", "Locked: held"),
    ],
)
def test_an_error_in_a_function_gives_a_short_report(shell, tmp_path, parallelism, error, headline):
    (tmp_path / "job.py").write_text(CHAIN.replace("ERROR", error))
    job = shell.headrace("run", "job.py", parallelism).ends(1)
    subtask = r"( \(subtask . of 2\))?"
    assert re.fullmatch(
        rf"headrace: job 'job-1' failed: in operator 'the third'{subtask}, {headline}\n"
        rf'  File "{tmp_path}/job.py", line 15, in third\n'
        rf"    raise {re.escape(error)}\n"
        r"Record: 7\nFrom: the collection, item 7\n",
        job.err,
    )


def test_under_plain_python_the_report_ends_the_traceback(shell, tmp_path):
    (tmp_path / "job.py").write_text(CHAIN.replace("ERROR", 'KeyError("k")'))
    job = shell.python("job.py", 1).ends(1)
    assert (
        "headrace.errors.JobExecutionError: job 'job-1' failed: in operator 'the third'" in job.err
    )
    assert job.err.endswith("Record: 7\nFrom: the collection, item 7\n")
    assert job.err.count('File "') <= 6


def test_flags_give_the_full_traceback_and_pdb(shell, tmp_path):
    (tmp_path / "job.py").write_text(CHAIN.replace("ERROR", 'KeyError("k")'))
    job = shell.headrace("run", "--traceback", "--pdb", "job.py", 1).ends(1)
    assert "Traceback (most recent call last)" in job.err
    assert f"> {tmp_path}/job.py(15)third()" in job.out


def test_an_error_in_a_builtin_shows_no_frame_of_the_engine():
    with pytest.raises(JobExecutionError) as caught:
        collect(new_env().from_collection(["x"]).map(int))
    assert str(caught.value).splitlines()[1:] == ["Record: 'x'", "From: the collection, item 0"]


def test_a_worker_that_crashes_is_reported(shell, tmp_path):
    (tmp_path / "job.py").write_text(CHAIN.replace("ERROR", "__import__('os')._exit(3)"))
    job = shell.headrace("run", "-Dexecution.checkpointing.interval=1s", QUICK, "job.py", 2)
    assert re.search(r"failed: worker . \(process \d+\) exited with status 3", job.ends(1).err)
    assert "The same error came 3 times" in job.err


SHIPPING = """\
import threading
from dataclasses import dataclass
from headrace.datastream import MapFunction, StreamExecutionEnvironment
import sibling

@dataclass
class Box:
    number: int

class Wrap(MapFunction):
    def map(self, number):
        return Box(number)

def late_import(box):
    import sibling
    return sibling.double(box.number)

class Guarded(MapFunction):
    def __init__(self):
        self.guard = threading.Lock()
    def map(self, number):
        return number

print("script ran")
env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(2)
stream = env.from_collection([1, 2]).map(lambda n: n + 1).map(Wrap()).rebalance()
stream = stream.map(late_import).map(sibling.double)
"""


@pytest.fixture
def shipping(shell, tmp_path):
    def run(ending):
        (tmp_path / "code").mkdir()
        (tmp_path / "code/sibling.py").write_text("def double(number):\n    return 2 * number\n")
        (tmp_path / "code/job.py").write_text(SHIPPING + ending)
        return shell.python("code/job.py")

    return run


def test_lambdas_script_classes_and_sibling_modules_reach_workers(shipping):
    job = shipping("print(sorted(stream.execute_and_collect()))")
    assert job.ends().out == "script ran\n[8, 12]\n"


def test_a_function_that_holds_a_lock_is_refused_before_the_job_starts(shipping):
    job = shipping("stream.print()\nstream.map(Guarded()).name('guarded')\nenv.execute()").ends(1)
    assert "the operator 'guarded' cannot be sent to workers: Guarded.guard is a lock" in job.err
    assert "open() method" in job.err
    assert job.out == "script ran\n"

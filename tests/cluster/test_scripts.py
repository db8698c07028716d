"""A script's code reaches the nodes, and its output and errors come back.

The scripts are in a folder that only the head has.
"""

import re
import shutil
import zipfile
from textwrap import dedent

import pytest

from servers.ray import COORDINATOR
from support.jobs import wait_until

pytestmark = pytest.mark.ray

HEAD = """\
import logging, os, sys, threading
from pyflink.datastream import MapFunction, StreamExecutionEnvironment
from headrace.errors import JobExecutionError
env = StreamExecutionEnvironment.get_execution_environment()
"""


def without_notices(said):
    """Those of a slow start, which a busy machine causes."""
    return re.sub(r"(?m)^headrace: waiting for (the job's coordinator|room on) .*\n", "", said)


@pytest.fixture
def run(cluster, shell):
    own = cluster.folder / "host-2" / shell.folder.name

    def run(script, *options, **files):
        for name, text in {"job": HEAD + dedent(script), **files}.items():
            path = own / f"{re.sub('(?<=[a-z])__(?=.)', '/', name)}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        on_a_node = "-Dexecution.ray.coordinator-resources=node:1"
        script = cluster.head.local / own.name / "job.py"
        return shell.on_ray("run", on_a_node, *options, script, COLOUR="teal", SHAPE="round")

    yield run
    shutil.rmtree(own)


def test_functions_modules_and_output(run):
    script = """
        sys.path.append(os.path.join(os.path.dirname(__file__), "elsewhere"))
        import library, sibling
        env.add_python_file(os.path.join(os.path.dirname(__file__), "extra/added.py"))
        logging.basicConfig(format="logged %(message)s")

        class Box:
            def __init__(self, value):
                self.value = value

        class Unpack(MapFunction):
            def map(self, box):
                import added, library.late, package.late
                print("to standard error", file=sys.stderr)
                logging.warning("a warning")
                variables = map(os.getenv, ("COLOUR", "SHAPE"))
                return box.value, added.NAME, package.late.NAME + library.late.NAME, *variables

        boxes = env.from_collection([1, 2]).map(lambda n: Box(sibling.double(n))).set_parallelism(2)
        boxes.map(Unpack()).map(repr).print()
        env.execute()
        assert sorted(box.value for box in boxes.execute_and_collect()) == [2, 4]
    """
    job = run(
        script,
        "-Dexecution.ray.environment=COL*",
        sibling="def double(n): return 2 * n",
        extra__added="NAME = 'added'",
        package____init__="",
        package__late="NAME = 'la'",
        elsewhere__library____init__="",
        elsewhere__library__late="NAME = 'te'",
    ).ends()
    assert sorted(job.out.splitlines()) == [f"({n}, 'added', 'late', 'teal', None)" for n in (2, 4)]
    said = without_notices(job.err).splitlines()
    assert sorted(said) == ["logged a warning"] * 2 + ["to standard error"] * 2


def test_errors_are_as_short_as_local_ones(run):
    script = """
        class NeedsTwo(Exception):
            def __init__(self, first, second):
                super().__init__(f"{first} and {second}")

        class HoldsLock(Exception):
            def __init__(self):
                super().__init__("locked")
                self.lock = threading.Lock()

        for make in (lambda: ValueError("plain"), lambda: NeedsTwo(1, 2), HoldsLock):
            def third(n):
                raise make()

            stream = env.from_collection([7]).map(abs).map(int).map(third).name("third")
            stream.map(str).map(len).print()
            try:
                env.execute("failing")
            except JobExecutionError as error:
                print(error, end="\\n\\n")
    """
    reports = run(script).ends().out.strip().split("\n\n")
    expected = "ValueError: plain", "NeedsTwo: 1 and 2", "HoldsLock: locked"
    for report, error in zip(reports, expected, strict=True):
        assert error in report and "'third'" in report and "Record: 7" in report
        assert re.search(r'job.py", line 17, in third\n +raise make\(\)', report)
        assert len(report.splitlines()) <= 15 and "ray" not in report.lower()


@pytest.mark.parametrize("tier", ["off", "always"])
def test_an_error_behind_a_shuffle_between_nodes_names_its_item(run, tier):
    script = """
        numbers = env.from_collection(range(3000)).flat_map(lambda n: [n, -n])
        numbers.key_by(lambda n: n % 7).map(lambda n: n).set_parallelism(3).rebalance().map(
            lambda n: 1 // (n + 2501)
        ).set_parallelism(3)
        env.execute()
    """
    report = run(script, f"-Dexecution.native-tier={tier}").ends(1).err
    assert "Record: -2501\nFrom: the collection, item 2501" in report


def test_a_function_that_holds_a_lock_is_refused(run):
    script = """
        class Guarded(MapFunction):
            def __init__(self):
                self.guard = threading.Lock()

            def map(self, value):
                return value

        env.from_collection([1]).map(Guarded()).print()
        env.execute()
    """
    refusal = run(script).ends(1).err
    assert "Guarded.guard" in refusal and "open()" in refusal


def test_a_worker_that_dies_leaves_its_last_words(run):
    script = """
        env.from_collection([1]).map(lambda n: (os.write(2, b"in C\\n"), os._exit(3))).print()
        env.execute()
    """
    assert re.search(r"worker 1 .* exited with status 3\nin C", run(script).ends(1).err)


def test_a_script_leaves_ray_while_its_detached_jobs_run(run, shell):
    """By a call, and by its end. A thread that is still in Ray then would end it with status 1."""
    script = f"""
        import atexit, ray, time

        def hold(n):
            while not os.path.exists("{shell.folder}/release"):
                time.sleep(0.1)

        def start(name):
            env.from_collection([1]).map(hold).print()
            return env.execute_async(name)

        @atexit.register  # it runs just before Ray's
        def wait():
            try:
                job.get_job_execution_result().result()
            except JobExecutionError as error:
                print(error)

        job = start("first")
        ray.shutdown()
        wait()
        job = start("second")
    """
    job = run(script, "--detached").ends()
    (shell.folder / "release").touch()
    left = "the script has left Ray, and hears no more of the detached job"
    assert job.out == f"{left} 'first'\n{left} 'second'\n"
    assert re.fullmatch(r"(headrace: '\w+' runs detached, .*\n){2}", without_notices(job.err))
    wait_until(lambda: not shell.cluster.nodes_with(COORDINATOR))


def test_requirements_are_installed_on_the_nodes(run, shell):
    wheels, about = shell.folder / "wheels", "only_here-1.dist-info"
    wheels.mkdir()
    with zipfile.ZipFile(wheels / "only_here-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("only_here.py", "NAME = 'installed'")
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: only-here\nVersion: 1")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{about}/RECORD", "")
    (shell.folder / "requirements.txt").write_text("# none is fetched\n--no-index\nonly-here==1\n")
    script = """
        env.set_python_requirements("requirements.txt", "wheels")
        env.from_collection([1]).map(lambda _: __import__("only_here").NAME).print()
        env.execute()
    """
    assert run(script).ends().out == "installed\n"

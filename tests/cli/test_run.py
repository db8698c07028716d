"""`headrace run`, `explain` and `--version`."""

import sys
from pathlib import Path

import pytest

import headrace


def test_the_installed_command_prints_its_version(shell):
    command = Path(sys.executable).with_name("headrace")
    assert shell.start(command, "--version").ends().out == f"headrace {headrace.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "usage: headrace"),
        (["run"], 2, "are required: script\n"),
        (["run", "--fre", "job.py"], 2, "unrecognized arguments: --fre"),
        (["run", "nowhere.py"], 1, "there is no script nowhere.py"),
        (["run", "-D", "oops", "job.py"], 2, "'oops' is not of the form KEY=VALUE"),
        (["run", "-Dparallelism.default=0", "job.py"], 1, "parallelism.default needs"),
        (["run", "--conf", "nowhere.yaml", "job.py"], 1, "nowhere.yaml: No such file"),
        (["run", "--from", "", "job.py"], 2, "--from"),
        (["explain", "job.py"], 1, "job.py ended without executing a job"),
    ],
)
def test_a_bad_command_line_is_explained(shell, script, arguments, status, message):
    script("")
    err = shell.headrace(*arguments).ends(status).err
    assert message in err
    assert "Traceback" not in err


def test_the_script_runs_as_under_python(shell, script):
    script("VALUE = 7", "code/sibling.py", preamble="")
    name = script(
        "import sibling; print(__name__, sibling.VALUE, sys.argv[1:]); sys.exit(5)", "code/job.py"
    )
    job = shell.headrace("run", name, "--fresh", "-D", "a b").ends(5)
    assert job.out == "__main__ 7 ['--fresh', '-D', 'a b']\n"


@pytest.mark.parametrize(("text", "last"), [("1 / 0", "ZeroDivisionError"), ("(", "SyntaxError")])
def test_an_error_in_the_script_shows_only_its_own_frames(shell, script, tmp_path, text, last):
    lines = shell.headrace("run", script(text)).ends(1).err.splitlines()
    assert [line.split('"')[1] for line in lines if "File" in line] == [f"{tmp_path}/job.py"]
    assert lines[-1].startswith(last)


@pytest.mark.parametrize(
    ("ending", "status", "out", "err"),
    [
        ("env.execute_async()", 0, "1.0\n", ""),
        ("env.execute_async(); sys.exit(0)", 0, "1.0\n", ""),
        ("one.map(lambda n: time.sleep(0.5)); env.execute_async().cancel()", 0, None, ""),
        (
            "one.map(lambda n: n / 0); client = env.execute_async()\n"
            "while not client.get_job_execution_result().done(): time.sleep(0.01)",
            1,
            None,
            "ZeroDivisionError",
        ),
    ],
)
def test_run_sees_background_jobs_to_their_end(shell, script, ending, status, out, err):
    start = "import time\none = env.from_collection([1])\none.map(lambda n: 1 / n).print()\n"
    job = shell.headrace("run", script(start + ending)).ends(status)
    assert out in (None, job.out)
    assert job.err.count(err) == 1 if err else job.err == ""


def test_under_python_a_background_job_ends_with_the_script_and_says_so(shell, script):
    name = script("""
        import time
        env.set_parallelism(2).from_collection(range(10**5)).map(lambda n: time.sleep(0.01))
        env.execute_async("slow")
    """)
    assert "so the job 'slow' ends too, unfinished" in shell.python(name).ends().err


PYFLINK_JOB = """
    from pyflink.common import Row
    from pyflink.datastream import StreamExecutionEnvironment

    def in_worker(number):
        from pyflink.common.types import Row as Again
        return f"{Again is Row} {Again.__module__.partition('.')[0]}"

    env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(2)
    print(*env.from_collection([1]).map(in_worker).execute_and_collect())
"""


@pytest.mark.parametrize("is_installed", [False, True])
@pytest.mark.parametrize("by_command", [False, True])
def test_pyflink_imports_give_headrace_in_workers_too(shell, script, by_command, is_installed):
    if is_installed:
        script("raise SystemExit('the real one')", "pyflink/__init__.py", preamble="")
    alias = "" if by_command else "import headrace\nheadrace.alias_pyflink()\n"
    name = script(PYFLINK_JOB, preamble=alias)
    job = shell.headrace("run", name) if by_command else shell.python(name)
    assert job.ends().out == "True headrace\n"


def test_code_overrides_the_command_line_which_overrides_the_file(shell, script):
    yaml = "execution:\n  checkpointing:\n    interval: 1 s\n    timeout: 1 s\n    min-pause: 1 s\n"
    script(yaml + "state.checkpoints.dir: from-file\n", "config.yaml", preamble="")
    name = script("""
        config = env.get_checkpoint_config().set_checkpoint_timeout(3000)
        values = [config.get_min_pause_between_checkpoints(), config.get_checkpoint_interval()]
        env.from_collection([*values, config.get_checkpoint_timeout()]).print()
        env.execute()
    """)
    assert shell.python(name, HEADRACE_CONF="config.yaml").ends().out == "1000\n1000\n3000\n"
    assert (shell.folder / "from-file/job-1/log").is_dir()

    keys = [f"-Dexecution.checkpointing.{key}" for key in ("interval=2s", "timeout=2s", "dir=keys")]
    job = shell.headrace("run", "--conf", "config.yaml", *keys, name, HEADRACE_CONF="nowhere.yaml")
    assert job.ends().out == "1000\n2000\n3000\n"
    assert (shell.folder / "keys/job-1/log").is_dir()


def test_explain_prints_the_guarantee_at_each_sink_and_runs_nothing(shell, script, tmp_path):
    name = script("""
        from headrace.common import Encoder
        from headrace.datastream.connectors.file_system import FileSink

        def sink(name):
            return FileSink.for_row_format(name, Encoder.simple_string_encoder()).build()

        keyed = env.from_collection([1]).key_by(abs)
        keyed.reduce(max).name("exact").sink_to(sink("a")).name("A")
        quick = keyed.reduce(max).name("quick")
        quick.set_checkpointing_mode(CheckpointingMode.AT_LEAST_ONCE).sink_to(sink("b")).name("B")
        keyed.print().name("C")
        env.enable_checkpointing(1000).execute()
    """)
    out = shell.headrace("explain", "-Dstate.checkpoints.dir=kept", name).ends().out
    assert "Checkpoints: every 1000 ms, to kept\n" in out
    assert "barriers counted\n  quick" in out
    assert out.partition("\nTiers\n")[0].endswith(
        "Guarantees\n"
        "  A: exactly once\n"
        "  B: at least once (quick only counts barriers)\n"
        "  C: at least once (the sink has no commit, so a restore repeats output)\n"
    )
    assert [path.name for path in tmp_path.iterdir()] == [name]
    by_default = shell.headrace("explain", name).ends().out
    assert "/headrace/checkpoints/job-" in by_default and "A: exactly once\n" in by_default
    in_memory = shell.headrace("explain", "-Dstate.checkpoints.dir=", name).ends().out
    assert "A: exactly once (while the process lives" in in_memory

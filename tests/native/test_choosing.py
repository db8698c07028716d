"""When a job goes native, what stays interpreted, and what `explain` says of it."""

import textwrap
from types import SimpleNamespace

import pytest

from headrace._engine.core.settings import Settings
from headrace._engine.worker.tiering import Tiering
from headrace.common import Types
from headrace.datastream import MapFunction
from headrace.datastream.state import ValueStateDescriptor
from support.controls import note
from support.tiers import on_both_tiers, run_on

LIMITS = {"most": 10}


def write(shell, text):
    preamble = """
        import json, logging, sys
        from headrace.common import Types, WatermarkStrategy
        from headrace.datastream import *
        from headrace.datastream.connectors.file_system import FileSource, StreamFormat
        env = StreamExecutionEnvironment.get_execution_environment()
        source = FileSource.for_record_stream_format(StreamFormat.text_line_format(), "in").build()
        lines = env.from_source(source, WatermarkStrategy.no_watermarks(), "lines")
    """
    (shell.folder / "job.py").write_text(textwrap.dedent(preamble) + textwrap.dedent(text))


def tiers(shell, *options):
    out = shell.headrace("explain", *options, "job.py").ends().out
    return [line.strip() for line in out.partition("\nTiers\n")[2].splitlines()]


@pytest.mark.parametrize(("records", "goes_native"), [(1000, False), (3_000_000, True)])
def test_only_a_job_with_enough_work_imports_llvm(shell, records, goes_native):
    (shell.folder / "in").write_text("7,8\n" * records)
    write(
        shell,
        """
        pairs = lines.map(lambda line: [int(each) for each in line.split(",")]).map(tuple)
        pairs.key_by(lambda pair: pair[0]).sum(1).filter(lambda pair: pair[1] == 8000).print()
        env.execute()
        print("llvmlite" in sys.modules, "headrace._engine.native" in sys.modules)
        """,
    )
    assert shell.python("job.py").ends().out == f"(7, 8000)\n{goes_native} {goes_native}\n"


@pytest.mark.parametrize(
    ("records", "progress", "is_enough"),
    [
        (3000, (0.001, 1), True),
        (3000, (0.5, 1), False),
        (3000, None, False),
        (500, (0.001, 1), False),
    ],
)
def test_a_source_with_much_left_to_read_has_enough_work_early(records, progress, is_enough):
    tiering = Tiering([], SimpleNamespace(settings=Settings()))
    tiering.progress = lambda: progress
    for _ in range(records // 100):
        tiering.count(100, seconds=0.001, processor_seconds=0.001)
    assert tiering._has_enough_work() == is_enough


@pytest.mark.parametrize("parallelism", [1, 2])
def test_explain_names_the_tier_the_line_and_the_cause(shell, parallelism):
    (shell.folder / "in").write_text('{"user": "a", "cents": 5}\n' * 20)
    write(
        shell,
        """
        def checked(event):
            if event["cents"] < 0:
                print("negative")
            return event["user"], event["cents"]

        def logged(total):
            open("trace", "w")
            return total

        class Connected(MapFunction):
            def open(self, context):
                self.file = open("trace", "w")

            def map(self, total):
                return total

        events = lines.map(json.loads).name("parse").map(lambda e: (e["user"], e["cents"]))
        totals = events.name("pick").key_by(lambda pair: pair[0]).sum(1).name("sum")
        lines.map(lambda line: checked(json.loads(line))).name("check").print().name("A")
        totals.map(logged).name("log").map(lambda total: total[1]).name("behind").print().name("B")
        totals.map(Connected()).name("connect").print().name("C")
        env.execute()
        """,
    )
    found = dict(
        line.split(": ", 1) for line in tiers(shell, f"-Dparallelism.default={parallelism}")
    )
    assert found["lines"] == "parsed natively"
    assert found["parse"] == found["pick"] == found["sum"] == "native"
    assert found["log"].startswith(
        "decided when the job runs: explain does not call it, since job.py, line 16 "
    )
    assert found["behind"] == "decided when the job runs: no record of the sample reached it"
    assert found["connect"].endswith("does not open it, since job.py, line 21 uses open")
    assert found["check"].endswith("does not call it, since job.py, line 12 uses print")
    assert found["A"] == "decided when the job runs: explain opens no sink"
    assert sorted(path.name for path in shell.folder.iterdir()) == ["in", "job.py"]


def test_explain_says_where_single_calls_leave_native_code(shell):
    (shell.folder / "in").write_text("1\n2\n")
    write(
        shell,
        """
        def checked(line):
            if line == "":
                print("an empty line")
            return line.split(",")

        lines.map(checked).name("check").print()
        env.execute()
        """,
    )
    assert tiers(shell)[1].startswith("check: native, except where job.py, line 12 ")
    assert tiers(shell, "-Dexecution.native-tier=off") == [
        "All is interpreted: execution.native-tier is off"
    ]
    (shell.folder / "in").unlink()
    assert "lines gave no sample: the input" in tiers(shell)[0]


def test_explain_promises_nothing_behind_a_source_that_cannot_go_back(shell):
    write(
        shell,
        """
        from headrace.datastream.connectors.standard_input import StandardInputSource
        live = StandardInputSource(live=True)
        env.from_source(live, WatermarkStrategy.no_watermarks(), "keys").print().name("A")
        env.execute()
        """,
    )
    out = shell.headrace("explain", "job.py").ends().out
    assert "A: none (keys cannot go back to a checkpoint)" in out


def test_a_notebooks_functions_compile_in_workers(shell):
    (shell.folder / "in").write_text("1\n")
    write(
        shell,
        """
        import linecache
        cell = "def twice(line):\\n    return int(line) * 2\\n"
        linecache.cache["<cell 1>"] = len(cell), None, cell.splitlines(True), "<cell 1>"
        exec(compile(cell, "<cell 1>", "exec"))
        logging.getLogger("headrace").setLevel(logging.DEBUG)
        lines.map(twice).name("twice").print()
        env.execute()
        """,
    )
    settings = "-Dparallelism.default=2", "-Dexecution.native-tier=always"
    assert "twice is native" in shell.headrace("run", *settings, "job.py").ends().err


def test_a_file_that_was_edited_after_its_import_is_not_believed(tmp_path):
    (path := tmp_path / "edited.py").write_text("def change(n):\n    return n + 1\n")
    exec(compile(path.read_text(), str(path), "exec"), names := {})
    path.write_text("def change(n):\n    return n - 1\n")
    run = on_both_tiers(lambda env: env.from_collection(range(50)).map(names["change"]))
    assert not run.native_calls


def test_side_effects_keep_their_order(journal):
    def noting(name, every):
        def call(n):
            if n % every == 0:
                note(name, n)
            return n + 1

        return call

    def build(env):
        stream = env.from_collection(range(3000)).map(noting("first", 7))
        return stream.map(lambda n: n * 3).map(noting("second", 5))

    run_on("off", build)
    expected = journal.copy()
    journal.clear()
    assert run_on("always", build).native_calls
    assert journal == expected


def test_a_global_that_a_later_function_changes_is_no_constant():
    def raise_limit(n):
        LIMITS["most"] += n % 100 == 0
        return n

    def build(env):
        LIMITS["most"] = 10
        return env.from_collection(range(2000)).map(lambda n: n + LIMITS["most"]).map(raise_limit)

    assert len({*on_both_tiers(build).records}) > 1000


def test_an_attribute_that_a_rare_call_changes_is_read_anew():
    class Scale(MapFunction):
        factor = 1

        def map(self, n):
            if n % 500 == 499:
                self.factor += 1
            return n * self.factor

    run = on_both_tiers(lambda env: env.from_collection(range(2000)).map(Scale(), Types.LONG()))
    assert run.records[-1][0] == str(1999 * 5)


def test_an_error_has_the_same_report_and_the_records_before_it_get_through():
    run = on_both_tiers(
        lambda env: (
            env.from_collection(range(2000)).map(lambda n: n + 1).map(lambda n: 7 // (1500 - n))
        )
    )
    assert "ZeroDivisionError" in run.error
    assert len(run.records) == 1499
    assert run.native_calls > 1500


def test_close_sees_the_state_of_the_last_key(journal):
    class Count(MapFunction):
        def open(self, runtime_context):
            self.count = runtime_context.get_state(ValueStateDescriptor("count", Types.LONG()))

        def map(self, n):
            self.count.update((self.count.value() or 0) + 1)
            return n

        def close(self):
            note(self.count.value())

    on_both_tiers(lambda env: env.from_collection(range(900)).key_by(lambda n: n % 3).map(Count()))
    assert journal == [300, 300]

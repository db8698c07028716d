"""A job that has finished on Ray is run again."""

import pytest

pytestmark = pytest.mark.ray

# Ray may still offer a node that an earlier test has switched off.
ON_THE_HEAD = "-Dexecution.ray.coordinator-resources=head:1"

JOB = """\
import sys
from headrace.common import Encoder
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import FileSink
env = StreamExecutionEnvironment.get_execution_environment()
env.get_checkpoint_config().set_checkpoint_storage_dir("checkpoints")
sink = FileSink.for_row_format("out", Encoder.simple_string_encoder()).build()
env.from_collection(sys.argv[1:]).sink_to(sink)
env.execute()
"""


def test_the_coordinator_compares_a_run_with_the_finished_ones(shell):
    (script := shell.folder / "job.py").write_text(JOB)
    shell.on_ray("run", ON_THE_HEAD, script, "weir").ends()
    assert "has nothing to do" in shell.on_ray("run", ON_THE_HEAD, script, "weir").ends().err
    assert (
        "overlaps that of the run"
        in shell.on_ray("run", ON_THE_HEAD, script, "weir", "mill").ends(1).err
    )
    assert [part.read_text() for part in shell.folder.glob("out/*/part-*")] == ["weir\n"]


COUNTING = """\
from headrace.datastream import StreamExecutionEnvironment
env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(2)
env.get_checkpoint_config().set_checkpoint_storage_dir("checkpoints")
env.read_text_file("in").map(lambda word: (word, 1)).key_by(lambda pair: pair[0]).sum(1).print()
env.execute()
"""


def test_catch_up_runs_go_on_from_each_other(shell):
    (script := shell.folder / "job.py").write_text(COUNTING)
    (shell.folder / "in").mkdir()
    for count in (1, 2):
        (shell.folder / "in" / str(count)).write_text("weir\n")
        run = shell.on_ray("run", ON_THE_HEAD, "--catch-up", script).ends()
        assert run.out.endswith(f"('weir', {count})\n") and run.out.count("weir") == 1
        assert "caught up" in run.err

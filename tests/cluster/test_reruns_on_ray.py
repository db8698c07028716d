"""A job that has finished on Ray is run again."""

import pytest

pytestmark = pytest.mark.ray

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
    shell.on_ray("run", script, "weir").ends()
    assert "has nothing to do" in shell.on_ray("run", script, "weir").ends().err
    assert "overlaps that of the run" in shell.on_ray("run", script, "weir", "mill").ends(1).err
    assert [part.read_text() for part in shell.folder.glob("out/*/part-*")] == ["weir\n"]

"""State that holds a class of the script, when the script changes."""

from support.backends import on

SCRIPT = """\
import time
from dataclasses import dataclass, field
from pathlib import Path
from headrace.common import Duration, WatermarkStrategy
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import FileSource, StreamFormat

@dataclass
class Total:
    count: int
    # a new field

def add(total, more):
    total.count += more.count
    return total

def note(total):
    Path("seen").write_text(repr(total))

env = StreamExecutionEnvironment.get_execution_environment()
env.get_checkpoint_config().set_checkpoint_storage_dir("checkpoints")
files = FileSource.for_record_stream_format(StreamFormat.text_line_format(), "in")
files = files.monitor_continuously(Duration.of_millis(20)).build()
ones = env.from_source(files, WatermarkStrategy.no_watermarks(), "lines").map(lambda _: Total(1))
ones.key_by(lambda _: 0).reduce(add).name("totals").map(note)
job = env.execute_async("job")
result = job.get_job_execution_result()
while not Path("seen").exists():
    if result.done():
        result.result()
    time.sleep(0.01)
job.stop_with_savepoint(False).result()
"""


@on("filesystem", thorough=["memory", "rocksdb"])
def test_a_class_may_gain_a_field_with_a_default_but_a_renamed_one_is_refused(shell, tmp_path):
    def run(script, new_file):
        (tmp_path / "job.py").write_text(script)
        (tmp_path / "seen").unlink(missing_ok=True)
        (tmp_path / "in" / new_file).write_text("line\n")
        return shell.headrace("run", "job.py")

    (tmp_path / "in").mkdir()
    run(SCRIPT, "1").ends()

    refused = run(SCRIPT.replace("Total", "Sum"), "2").ends(1)
    assert "of 'totals': the job no longer defines the class Total" in refused.err
    assert not (tmp_path / "seen").exists()

    grown = SCRIPT.replace("# a new field", "units: list = field(default_factory=list)")
    with_a_step = grown.replace("ones.key_by", "ones.filter(bool).key_by")
    run(with_a_step, "2").ends()
    assert (tmp_path / "seen").read_text() == "Total(count=2, units=[])"

    migration = "env.register_state_migration('Total', lambda old: Sum(old['count'] * 10))"
    renamed = SCRIPT.replace("Total", "Sum").replace("files = File", f"{migration}\nfiles = File")
    run(renamed.replace("environment()", "environment().set_parallelism(2)"), "3").ends()
    assert (tmp_path / "seen").read_text() == "Sum(count=21)"

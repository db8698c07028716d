"""`headrace check`. tests/changes compares its verdicts with those of a start."""

import json
from pathlib import Path

import pytest

JOB = f"""
import pathlib, sys
sys.path.append({str(Path(__file__).parents[1])!r})
from headrace.common import Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, SinkFunction, StreamExecutionEnvironment
from headrace.datastream.state import ValueStateDescriptor
from support.deploys import Topic

class Count(KeyedProcessFunction):
    def open(self, context):
        with open("opened", "a") as file:
            file.write("the function")
        self.n = context.get_state(ValueStateDescriptor("n", Types.LONG()))
    def process_element(self, word, ctx):
        self.n.update(1)
        yield word

class Noting(SinkFunction):
    def open(self, context):
        pathlib.Path("sink").touch()
    def invoke(self, value, context):
        pass

print("building")
env = StreamExecutionEnvironment.get_execution_environment()
env.enable_checkpointing(50).get_checkpoint_config().set_checkpoint_storage_dir("checkpoints")
words = env.from_source(Topic("in"), WatermarkStrategy.no_watermarks(), "words")
words.key_by(str).process(Count()).name("count").add_sink(Noting())
env.execute("job")
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").write_text('["weir"]')
    (tmp_path / "job.py").write_text(JOB)
    (tmp_path / "renamed.py").write_text(JOB.replace('"n"', '"count"'))
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.thorough
def test_a_check_reports_each_operator_and_changes_nothing(shell, folder):
    shell.headrace("run", "--catch-up", "job.py").ends()
    (folder / "sink").unlink()
    before = contents(folder)

    report = json.loads(shell.headrace("check", "--json", "renamed.py").ends(1).out)

    assert contents(folder) == before
    assert report["refused"]
    assert report["checkpoint"]["path"].startswith(f"{folder}/checkpoints/job/chk-")
    verdicts = {each["name"]: each["verdict"] for each in report["operators"]}
    assert verdicts == {"words": "kept", "count": "refused", "Noting": "kept"}
    [finding] = report["operators"][1]["findings"]
    assert finding["state"] == "n"
    assert "--drop-state count/n" in finding["way_on"]


@pytest.mark.thorough
def test_a_running_job_is_checked_although_it_keeps_replacing_its_checkpoint(shell, folder):
    job = shell.headrace("run", "job.py")
    job.until(lambda: any(int(p.name.split("-")[1]) > 5 for p in folder.glob("*/job/chk-*")))
    assert "'job' would go on from checkpoint" in shell.headrace("check", "job.py").ends().out
    allowed = shell.headrace("check", "--drop-state", "count/n", "renamed.py").ends().out
    assert "dropped   count" in allowed
    savepoint = shell.headrace("stop", "job").ends().out.strip()
    refused = shell.headrace("check", "--from", savepoint, "renamed.py").ends(1).out
    assert refused.endswith(f"({savepoint}).\n")


@pytest.mark.thorough
def test_a_check_that_cannot_be_made_has_another_status_than_a_refusal(shell, folder):
    assert "would start from the beginning" in shell.headrace("check", "job.py").ends().out
    assert not (folder / "checkpoints").exists()
    assert "does not exist" in shell.headrace("check", "--from", "gone", "job.py").ends(2).err
    (folder / "idle.py").write_text("")
    assert "without executing a job" in shell.headrace("check", "idle.py").ends(2).err

"""`--from` a savepoint, when a run has already begun from it."""

import shutil
import sys
from collections import Counter

import pytest

from headrace.common import WatermarkStrategy
from headrace.datastream.connectors.base import Source
from headrace.errors import RestoreError
from support.jobs import committed_lines, file_sink, new_env, wait_until


class Lines(Source):
    """The numbers in a file. With the word `end` in it, the source is bounded."""

    def __init__(self, path):
        self.path = path

    def is_bounded(self):
        return "end" in self.path.read_text()

    def get_fingerprint(self):
        return " ".join(self.path.read_text().split())

    def read(self, split, position):
        numbers = [int(each) for each in self.path.read_text().split() if each != "end"]
        yield numbers[position or 0 :], len(numbers)
        while not self.is_bounded():
            self.path.with_name("read").touch()
            yield [], len(numbers)


def v1(number):
    return "total", number


def v2(number):
    return "total", number * 100


def v3(number):
    return "total", number * 2


def times(factor):
    return lambda number: ("total", number * factor)


class Deploys:
    """Each adds a 10 to the input, runs a version of the job, and returns the new totals."""

    def __init__(self, folder):
        self.folder = folder
        self.savepoint = None

    def __call__(self, version, origin=None, fresh=False, more="10"):
        with (self.folder / "in").open("a") as file:
            print(more, file=file)
        (read := self.folder / "read").unlink(missing_ok=True)
        before = Counter(committed_lines(self.folder / "out"))
        settings = {
            "execution.checkpointing.dir": self.folder,
            "execution.state-recovery.fresh": fresh,
        }
        env = new_env(settings | ({"execution.state-recovery.path": origin} if origin else {}))
        source = Lines(self.folder / "in")
        numbers = env.from_source(source, WatermarkStrategy.no_watermarks(), "in").uid("in")
        totals = numbers.map(version).key_by(lambda pair: pair[0]).sum(1).uid("total")
        totals.map(lambda pair: str(pair[1])).sink_to(file_sink(self.folder / "out")).uid("out")
        if source.is_bounded():
            env.execute("job")
        else:
            client = env.execute_async("job")
            wait_until(read.exists)
            self.savepoint = client.stop_with_savepoint(False, str(self.folder / "saved")).result()
        return sorted(map(int, (Counter(committed_lines(self.folder / "out")) - before).elements()))


@pytest.fixture
def deploy(tmp_path):
    return Deploys(tmp_path)


@pytest.fixture
def good(deploy, diagnostics):
    """The savepoint of version 1, from which version 2 has run."""
    assert deploy(v1) == [10]
    savepoint = deploy.savepoint
    assert deploy(v2, savepoint) == [1010]
    assert "repeated" not in diagnostics.text
    return savepoint


def test_the_old_code_rolls_back_and_says_what_it_repeats(deploy, good, diagnostics, tmp_path):
    assert deploy(v1, good) == [20, 30]
    (warning,) = (each for each in diagnostics.messages if "output will be repeated" in each)
    assert warning.endswith(f"published again to the output {tmp_path}/out")
    assert deploy(v1, good) == [40]  # the same command, as after a crash


def test_the_new_code_resumes_wherever_the_savepoint_lies(deploy, good, tmp_path):
    assert deploy(v2, good) == [2010]
    assert deploy(v2, shutil.move(good, tmp_path / "moved")) == [3010]
    shutil.rmtree(tmp_path / "moved")
    assert deploy(v2, tmp_path / "moved") == [4010]


def test_other_code_is_refused_and_both_ways_on_work(deploy, good, diagnostics):
    with pytest.raises(RestoreError, match=r"leave out --from.*add --fresh"):
        deploy(v3, good, more="")
    assert deploy(v3) == [1030]
    assert deploy(v3, good, fresh=True, more="") == [30, 50]
    assert "output will be repeated" in diagnostics.text
    assert deploy(v3, good) == [70]


def test_a_rollback_works_after_the_old_code_has_resumed_by_mistake(deploy, good):
    assert deploy(v1) == [1020]
    assert deploy(v1, good, more="") == [20, 30]


def test_another_savepoint_at_the_same_path_is_started_from(deploy, good):
    later = deploy.savepoint
    assert deploy(v2, good) == [2010]
    shutil.rmtree(good)
    shutil.copytree(later, good)
    assert deploy(v2, good, more="") == [2010]


def test_a_run_that_has_finished_can_be_rolled_back_once(deploy, good):
    assert deploy(v2, good, more="end") == []
    assert deploy(v2, good, more="") == []
    assert deploy(v1, good, more="") == [20]
    assert deploy(v1, good, more="") == []


def test_values_count_as_code_unless_only_they_differ_in_the_same_script(
    deploy, diagnostics, monkeypatch
):
    monkeypatch.setattr(sys.modules["__main__"], "__file__", __file__, raising=False)
    assert deploy(times(1)) == [10]
    good = deploy.savepoint
    assert deploy(times(100), good) == [1010]
    assert deploy(times(101), good) == [2020]  # as with a value that each process makes anew
    assert "use other values than before" in diagnostics.text
    assert deploy(times(1), good, more="") == [20, 30]


def test_a_fresh_start_says_that_it_repeats_all(deploy, diagnostics):
    assert deploy(v1) == deploy(v1, fresh=True, more="") == [10]
    assert "output will be repeated: the job goes back to its beginning" in diagnostics.text

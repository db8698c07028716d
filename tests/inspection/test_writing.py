import shutil
import sys
import threading
from pathlib import Path

import pytest

from headrace.common import Time, Types
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import ListStateDescriptor, MapStateDescriptor
from headrace.datastream.window import TimeWindow, TumblingEventTimeWindows
from headrace.errors import BadRecordError, CheckpointError, InvalidJobError, RestoreError
from headrace.savepoint import SavedObject, Savepoint, SavepointWriter
from headrace.testing import Harness
from support.backends import on
from support.checkpointed import KEPT
from support.jobs import collect, new_env
from support.processes import shell  # noqa: F401

FIXTURES = Path(__file__).parents[1] / "upgrade"


def contents(saved):
    return sorted(map(repr, saved.entries()))


class Recall(KeyedProcessFunction):
    def open(self, context):
        self.kept = context.get_state(KEPT)

    def process_element(self, key, ctx):
        yield key, self.kept.value()

    def on_timer(self, timestamp, ctx):
        yield ctx.get_current_key(), f"timer at {timestamp}"


@on("filesystem", "rocksdb")
def test_a_job_starts_from_bootstrapped_state(tmp_path):
    writer = SavepointWriter()
    writer.add_operator("recall")
    for key in range(300):
        writer.put("recall", KEPT, key, key * key)
    writer.remove("recall", 3)
    writer.add_timer("recall", 2, 50)
    writer.write(tmp_path / "start")

    env = new_env({"execution.state-recovery.path": tmp_path / "start"})
    recalled = env.from_collection([3, 299]).key_by(int).process(Recall()).uid("recall")
    assert collect(recalled) == [(3, None), (299, 299 * 299), (2, "timer at 50")]


def test_a_job_resumes_from_a_copy_made_without_its_classes(shell, tmp_path):  # noqa: F811
    shutil.copytree(FIXTURES / "format_3", tmp_path, dirs_exist_ok=True)
    base = Savepoint(tmp_path / "checkpoints/upgrade")
    assert contents(SavepointWriter(base).write(tmp_path / "copy")) == contents(base)

    shell.headrace("run", "--from", "copy", FIXTURES / "job/job.py").ends()
    published = b"".join(path.read_bytes() for path in tmp_path.glob("out/part-*"))
    assert sorted(published.splitlines()) == (tmp_path / "expected.txt").read_bytes().splitlines()


def test_a_repair_changes_only_what_it_names(tmp_path):
    base = Savepoint(FIXTURES / "format_3/savepoint")
    writer = SavepointWriter(base)
    writer.remove("states", "mühle")
    writer.remove("states", "lock", "map")
    writer.put("states", "list", "lock", [1, 2])
    writer.put_operator_state("Broadcast Process", "rules", {"a": 1})
    writer.remove_operator("Interval Join")
    repaired = writer.write(tmp_path)

    def is_touched(entry):
        if entry.operator == "uid:states":
            return entry.key == "mühle" or (entry.key == "lock" and entry.state in ("map", "list"))
        return entry.operator.startswith(("broadcast", "interval join"))

    changed = {(e.state, e.key, repr(e.value)) for e in repaired.entries() if is_touched(e)}
    assert changed == {("list", "lock", "[1, 2]"), ("rules", "a", "1")}
    before, after = ([e for e in each.entries() if not is_touched(e)] for each in (base, repaired))
    assert sorted(map(repr, before)) == sorted(map(repr, after))
    assert Savepoint(tmp_path).verify() == []


def test_a_key_without_its_class_is_put_only_where_it_is_found(tmp_path):
    base = Savepoint(FIXTURES / "format_3/savepoint")
    entry = next(each for each in base.entries("Reduce") if isinstance(each.key, SavedObject))
    writer = SavepointWriter(base)
    writer.put("Reduce", entry.state, entry.key, "new")
    assert [each.value for each in writer.write(tmp_path).lookup("Reduce", entry.key)] == ["new"]
    with pytest.raises(InvalidJobError, match="cannot be placed without its class"):
        writer.put("states", "list", entry.key, [1])


def test_a_windows_contents_are_replaced(tmp_path):
    def build(stream):
        windows = stream.key_by(lambda n: 0).window(TumblingEventTimeWindows.of(Time.seconds(1)))
        return windows.reduce(max).uid("highest")

    before = Harness(build)
    before.send(9999, 5)
    writer = SavepointWriter(before.snapshot())
    writer.put("highest", "headrace.window-contents", 0, 7, TimeWindow(0, 1000))
    after = Harness(build, restore=writer.write(tmp_path))
    after.end_input()
    assert after.take_output() == [7]


CLASSES = """
import collections, dataclasses, enum, typing
@dataclasses.dataclass
class Plain: x: int
@dataclasses.dataclass(frozen=True, slots=True)
class Frozen: x: int
@dataclasses.dataclass(slots=True)
class Slots: x: int
class Named(typing.NamedTuple): x: int
class Kind(enum.Enum): A = "a"
class Items(list): pass
class Pairs(dict): pass
def zero(): return 0
def values(x):
    counts = collections.defaultdict(zero, {Frozen(1): 2})
    return [Plain(x), Frozen(x), Slots(x), Named(x), Kind.A, Items([1]), Pairs(a=1), counts]
"""


def test_objects_are_repaired_while_their_module_is_away(tmp_path, monkeypatch):
    (tmp_path / "passing_module.py").write_text(CLASSES)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        module = __import__("passing_module")
        writer = SavepointWriter()
        writer.add_operator("keep")
        writer.put("keep", KEPT, "k", module.values(1))
        writer.write(tmp_path / "first")
    del sys.modules["passing_module"]

    base = Savepoint(tmp_path / "first")
    [entry] = base.lookup("keep", "k")
    for each in entry.value[:4]:
        assert (isinstance(each, SavedObject), each.fields) == (True, {"x": 1})
        each.fields["x"] = 2
    writer = SavepointWriter(base)
    writer.put("keep", "kept", "k", entry.value)
    writer.write(tmp_path / "second")

    monkeypatch.setitem(sys.modules, "passing_module", module)
    [entry] = Savepoint(tmp_path / "second").lookup("keep", "k")
    assert [(type(v), v) for v in entry.value] == [(type(v), v) for v in module.values(2)]


LIST = ListStateDescriptor("items", Types.INT())


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda w, p: w.add_operator("a"), InvalidJobError, "already"),
        (lambda w, p: w.add_operator("b", max_parallelism=70_000), ValueError, "at most 32768"),
        (lambda w, p: w.put("a", "typo", 1, 1), InvalidJobError, "give put.. its descriptor"),
        (lambda w, p: w.put("a", LIST, 1, 1), TypeError, "needs a list"),
        (lambda w, p: w.put("a", LIST, 1, []), InvalidJobError, "use remove"),
        (lambda w, p: w.put("a", KEPT, [], 1), BadRecordError, "cannot be a key"),
        (lambda w, p: w.put("a", KEPT, 1, 1, TimeWindow(0, 1)), InvalidJobError, "no windows"),
        (
            lambda w, p: w.put("a", MapStateDescriptor("kept", Types.INT(), Types.INT()), 1, {}),
            InvalidJobError,
            "holds value state",
        ),
        (lambda w, p: w.put("a", KEPT, 1, [threading.Lock()]), CheckpointError, "holds a lock"),
        (lambda w, p: [w.write(p) for _ in "ab"], CheckpointError, "not empty"),
    ],
)
def test_misuse_is_named(tmp_path, misuse, error, message):
    writer = SavepointWriter()
    writer.add_operator("a")
    writer.put("a", KEPT, 0, 0)
    with pytest.raises(error, match=message):
        misuse(writer, tmp_path)


def test_a_write_that_fails_leaves_nothing(tmp_path):
    shutil.copytree(FIXTURES / "format_3/savepoint", tmp_path / "old")
    (tmp_path / "old/task-9-1").unlink()
    with pytest.raises(RestoreError, match="task-9-1 is missing"):
        SavepointWriter(Savepoint(tmp_path / "old")).write(tmp_path / "new")
    assert not (tmp_path / "new").exists()

"""State whose classes have changed since it was saved."""

import sys
import types

import pytest

from headrace.common import Types, WatermarkStrategy
from headrace.datastream import CheckpointedFunction, KeyedProcessFunction, state
from headrace.errors import RestoreError
from support.backends import on
from support.jobs import new_env
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger

ANY = Types.PICKLED_BYTE_ARRAY()
BEFORE = """
@dataclass
class Total:
    count: int
    old: str = "x"

@dataclass(frozen=True, slots=True)
class Place:
    name: str
    old: int
    height: int

class Pair(NamedTuple):
    left: int
    right: int

class Unit(Enum):
    MM = 1

def sample():
    total = Total(7)
    return [total, {Place("weir", 0, 3): Pair(1, 2)}, Unit.MM, total]
"""


def version(monkeypatch, source):
    """Makes `model` this source, as a module that is loaded from a path, or a script, would be."""
    module = types.ModuleType("model")
    monkeypatch.setitem(sys.modules, "model", module)
    prelude = "from dataclasses import *\nfrom enum import Enum\nfrom typing import NamedTuple\n"
    exec(prelude + source, vars(module))
    return module


class Shows(KeyedProcessFunction, CheckpointedFunction):
    def initialize_state(self, context):
        keyed, descriptor = context.get_keyed_state_store(), state.ListStateDescriptor("kept", ANY)
        self.lists = [keyed.get_list_state(descriptor)]
        if self.has_buffer:
            self.lists.append(context.get_operator_state_store().get_list_state(descriptor))

    def snapshot_state(self, context):
        pass

    def process_element(self, number, ctx):
        for each in self.lists if number == 0 else ():
            each.add(sys.modules["model"].sample())
        held = [each.get()[0] for each in self.lists]
        assert all(each[0] is each[-1] for each in held)
        [shown] = {repr(each[:-1]) for each in held}
        yield shown


@pytest.fixture
def run(tmp_path, start, monkeypatch):
    """Runs one more record under a version of the model, and returns what the state then shows."""
    feed, ledger = Feed(tmp_path / "in", [0, 1, 2], bounded=False), Ledger(tmp_path / "out")

    def run(source, has_buffer=True, drop="", **migrations):
        model, count = version(monkeypatch, source), len(ledger.records()) + 1
        retain = {
            "execution.checkpointing.externalized-checkpoint-retention": "retain-on-cancellation"
        }
        retain["execution.state-recovery.drop"] = drop
        env = new_env({**QUICK_CHECKPOINTS, **retain, "state.checkpoints.dir": tmp_path / "chk"})
        for name, function in migrations.items():
            env.register_state_migration(getattr(model, name, name), function)
        shows = Shows()
        shows.has_buffer = has_buffer
        numbers = env.from_source(feed, WatermarkStrategy.no_watermarks(), "numbers")
        numbers.key_by(lambda _: 0).process(shows).name("shows").sink_to(ledger)
        job = start(env)
        feed.release(count)
        ledger.wait_for(lambda results: len(results) == count, job)
        job.cancel().result()
        return ledger.records()[-1]

    return run


@pytest.mark.usefixtures("backend")
def test_fields_may_come_go_and_move(run):
    run(BEFORE)
    after = (
        BEFORE.replace('old: str = "x"', "tags: list = field(default_factory=list)")
        .replace("old: int\n    height: int", "height: int\n    river: str = 'Cam'")
        .replace("left: int\n    right: int", "right: int\n    left: int\n    gap: int = 0")
    )
    expected = (
        "[Total(count=7, tags=[]), {Place(name='weir', height=3, river='Cam'): "
        "Pair(right=2, left=1, gap=0)}, <Unit.MM: 1>]"
    )
    with pytest.raises(RestoreError, match=r"Place.old is gone|Total.old is gone"):
        run(after)
    assert run(after, drop="Total.old;Place.old") == expected
    assert run(after) == expected


def model():
    return sys.modules["model"]


CHANGES = {
    "a field with no default": (
        BEFORE.replace("count: int", "count: int\n    unit: str"),
        "the class Total has gained the field 'unit'.*register_state_migration",
        {"Total": lambda old: model().Total(old["count"] * 10, "mm")},
        "Total(count=70, unit='mm', old='x')",
    ),
    "renamed": (
        BEFORE.replace("Place", "Site").replace("Pair", "Span"),
        "no longer defines the class (Place|Pair).*register_state_migration",
        {
            "Place": lambda old: model().Site(old["name"], 0, old["height"] * 10),
            "Pair": lambda old: model().Span(old["right"], old["left"]),
        },
        "{Site(name='weir', old=0, height=30): Span(left=2, right=1)}",
    ),
    "an enum's member": (
        BEFORE.replace("MM = 1", "METRE = 2"),
        "the enum Unit has lost the member 'MM'",
        {"Unit": lambda old: model().Unit(old["value"] + 1)},
        "<Unit.METRE: 2>",
    ),
}


@on("filesystem", "rocksdb", thorough=["memory"])
@pytest.mark.parametrize("change", CHANGES)
def test_an_incompatible_change_stops_the_start_until_it_has_a_migration(run, change):
    source, message, migrations, expected = CHANGES[change]
    run(BEFORE, has_buffer=False)
    with pytest.raises(RestoreError, match=f"state 'kept' of 'shows'.*{message}"):
        run(source, has_buffer=False)
    assert expected in run(source, has_buffer=False, **migrations)
    assert expected in run(source, has_buffer=False, **migrations)  # and it runs only once


def test_a_migration_runs_when_only_a_type_changes_and_its_error_is_named(run):
    run(BEFORE)
    source = BEFORE.replace("count: int", "count: str")
    with pytest.raises(RestoreError, match=r"'kept'.*migration of the class Total raised KeyE"):
        run(source, Total=lambda old: old["missing"])
    assert "Total(count='7'" in run(source, Total=lambda old: model().Total(str(old["count"])))

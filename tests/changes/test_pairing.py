"""Which saved operator each operator of an edited job is."""

import re

import pytest

from headrace.errors import InvalidJobError
from support.deploys import Refused
from support.jobs import new_env

A = [{"k": "a", "n": 500}]
COUNT = 'events.map(lambda r: ("count", 1, r["k"])).key_by(lambda p: p[2]).sum(1)'
CENTS = 'events.map(lambda r: ("cents", r["n"], r["k"])).key_by(lambda p: p[2]).sum(1)'
BOTH = ["('cents', 1500, 'a')", "('count', 3, 'a')"]
CLASSES = """
class Dedupe(KeyedProcessFunction):
    def open(self, c): self.seen = c.get_state(ValueStateDescriptor("seen", Types.BOOLEAN()))
    def process_element(self, r, ctx):
        if not self.seen.value():
            self.seen.update(True)
            yield r
class Count(KeyedProcessFunction):
    def __init__(self, step=1): self.step = step
    def open(self, c): self.n = c.get_state(ValueStateDescriptor("count", Types.LONG()))
    def process_element(self, r, ctx):
        self.n.update((self.n.value() or 0) + self.step)
        yield self.n.value()
by_key = events.key_by(lambda r: r["k"])
"""


@pytest.mark.parametrize(
    ("count", "cents"),
    [
        (f'out({COUNT}.name("count"), "one")', f'out({CENTS}.name("cents"), "two")'),
        (f'out({COUNT}, "one")', f'out({CENTS}, "two")'),
        (f"out({COUNT})", f"out({CENTS})"),
    ],
    ids=["named", "by sink", "by code alone"],
)
def test_two_branches_that_change_places_keep_their_own_state(job, count, cents):
    job.run(f"{count}\n{cents}", A * 2)
    assert job.run(f"{cents}\n{count}", A) == BOTH


def test_operators_that_differ_only_in_a_value_keep_their_own_state(job):
    job.run(CLASSES + "for step in (1, 100): out(by_key.process(Count(step)))", A)
    assert job.run(CLASSES + "for step in (100, 1): out(by_key.process(Count(step)))", A) == [
        "2",
        "200",
    ]


def test_an_inserted_operator_does_not_take_the_state_of_the_next(job):
    job.run(CLASSES + "out(by_key.process(Count()))", A * 2)
    deduped = 'by_key.process(Dedupe()).name("dedupe").key_by(lambda r: r["k"])'
    assert job.run(CLASSES + f"out({deduped}.process(Count()))", A) == ["3"]
    assert job.verdicts()["dedupe"] == "new"


def test_a_new_branch_like_the_old_one_starts_empty_wherever_it_stands(job):
    job.run(f'out({COUNT}, "old")', A * 2)
    job.run(f'out({COUNT}, "new")\nout({COUNT}, "old")', A)
    assert job.outputs == {"old": ["('count', 3, 'a')"], "new": ["('count', 1, 'a')"]}


def test_an_edit_upstream_of_two_alike_branches_leaves_them_apart(job):
    job.run(f"out({COUNT})\nout({CENTS})", A * 2)
    assert job.run(f"events = events.filter(bool)\nout({CENTS})\nout({COUNT})", A) == BOTH


def test_twins_that_nothing_tells_apart_resume_while_the_job_is_unchanged(job):
    text = CLASSES + "for _ in 'ab': out(by_key.process(Count()))"
    job.run(text, A)
    assert job.run(text + "\nevents.map(str)", A) == ["2", "2"]


def test_twins_in_a_row_keep_their_state_when_each_gets_another_edit(job):
    add = ".key_by(lambda p: {}).reduce(lambda a, b: (a[0], {}))"
    text = 'out(events.map(lambda r: (r["k"], 1))' + add + add + ")"
    assert job.run(text.format(*["p[0]", "a[1] + b[1]"] * 2), A * 2) == ["('a', 1)", "('a', 3)"]
    edited = text.format("p[0]", "a[1] + 10 * b[1]", "str(p[0])", "a[1] + b[1]")
    assert job.run(edited, A) == ["('a', 15)"]


def test_where_two_matches_are_possible_the_refusal_says_how_to_choose(job):
    job.run(f"out({COUNT})\nout({CENTS})", A * 2)
    count, cents = (each.replace('r["k"]', 'str(r["k"])') for each in (COUNT, CENTS))
    with pytest.raises(Refused, match=r"may belong to 'Reduce' \(.*line \d+.* or to") as refusal:
        job.run(f"out({cents})\nout({count})", A)
    with pytest.raises(Refused, match="may belong to"):
        job.run(f"out({cents})\nout({count})", settings=ALLOW)
    first, second = re.findall(r"\.formerly\('[^']+'\)", str(refusal.value))
    text = f'out({cents}.uid("cents"){second})\nout({count}.uid("count"){first})'
    assert job.run(text) == BOTH
    assert job.run(text, A) == ["('cents', 2000, 'a')", "('count', 4, 'a')"]


ALLOW = {"execution.state-recovery.ignore-unclaimed-state": True}


@pytest.mark.parametrize(
    "version",
    ['out({}.name("{}"))\nout({}.name("{}"))', 'out({}, "{}")\nout({}, "{}")'],
    ids=["names", "sinks"],
)
def test_evidence_that_points_two_ways_is_refused(job, version):
    job.run(version.format(COUNT, "one", CENTS, "two"), A)
    with pytest.raises(Refused, match="may belong to"):
        job.run(version.format(COUNT, "two", CENTS, "one"), A)


def test_a_branch_that_replaces_another_does_not_inherit_its_state(job):
    job.run(f'out({COUNT}.name("count"), "one")', A)
    text = f'out({CENTS}.name("cents"), "two")'
    with pytest.raises(Refused, match=r"'count' \[reduced\] fits no operator.*--drop-state count"):
        job.run(text, A)
    assert job.run(text, drop=["count"], keep=["Output"]) == ["('cents', 500, 'a')"]


def test_a_uid_can_be_added_later_and_a_sink_keeps_its_run_id(job):
    job.run(f"out({COUNT})\nout({CENTS}, 'two')", A * 2)
    text = (
        f'events.uid("in")\nout({CENTS}.uid("b"), "two").uid("2")\nout({COUNT}.uid("a")).uid("1")'
    )
    assert job.run(text, A) == BOTH
    job.run(text, A)
    assert len({path.name.partition("-")[0] for path in (job.folder / "out").iterdir()}) == 2


def test_a_uid_that_changes_is_refused_unless_the_job_says_what_it_was(job):
    job.run(f'out({COUNT}.uid("old"))', A)
    with pytest.raises(Refused, match=r"uid 'old'.*\.formerly\('old'\)"):
        job.run(f'out({COUNT}.uid("new"))', A)
    assert job.run(f'out({COUNT}.uid("new").formerly("old"))') == ["('count', 2, 'a')"]


def test_formerly_needs_a_uid():
    env = new_env()
    env.from_collection([1]).key_by(abs).sum().formerly("old")
    with pytest.raises(InvalidJobError, match=r"also needs a uid\(\)"):
        env.execute()


def test_two_sources_that_change_places_keep_their_own_positions(job):
    second = "env.from_source(topic(), WatermarkStrategy.no_watermarks(), '{}')"
    old, new = (f"out({second.format(name)}.map(lambda r: r['n']), '{name}')\n" for name in "ab")
    job.run(old, [{"n": 1}])
    job.run(new + old, [{"n": 2}])
    assert job.outputs == {"a": ["2"], "b": ["1", "2"]}


def test_a_dropped_operator_is_dropped_once_although_the_flag_stays(job):
    text = f'out({COUNT}.uid("count"))'
    job.run(text, A * 2)
    assert job.run(text, A, drop=["count"]) == ["('count', 1, 'a')"]
    assert job.run(text, A, drop=["count"]) == ["('count', 2, 'a')"]


def test_a_flag_that_names_nothing_is_reported(job):
    job.run(f"out({COUNT})", A)
    job.run(f"out({COUNT})", A, drop=["typo"])
    assert ["--drop-state typo names nothing" in note for note in job.check.notes] == [True]


def test_a_function_whose_state_was_empty_is_still_told_of_the_restore(job):
    text = """
class Tells(MapFunction, CheckpointedFunction):
    def initialize_state(self, context): self.is_restored = context.is_restored()
    def snapshot_state(self, context): pass
    def map(self, record): return self.is_restored
out(events.map(Tells()))"""
    assert job.run(text, A) == ["False"]
    assert job.run("events = events.filter(bool)" + text, A) == ["True"]

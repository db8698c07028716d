"""Saved state that nothing claims, or whose meaning has changed."""

import sys

import pytest

from headrace.savepoint import Savepoint
from support.backends import on
from support.deploys import Refused

A = [{"k": "a", "n": 10, "id": 7}]
COUNTING = """
    def process_element(self, r, ctx):
        n = self.state()
        n.update((n.value() or 0) + 1)
        yield n.value()
out(events.key_by(lambda r: r["k"]).process(Count()).uid("add")CALLS)
"""
IN_OPEN = """
class Count(KeyedProcessFunction):
    def open(self, c):
        EFFECT
        self.n = c.get_state(ValueStateDescriptor(NAME, Types.LONG()))
    def state(self): return self.n"""
LATE = """
class Count(KeyedProcessFunction):
    def open(self, c): self.c = c
    def state(self): return self.c.get_state(ValueStateDescriptor(NAME, Types.LONG()))"""
WAYS = {
    "in open": IN_OPEN.replace("EFFECT", "pass"),
    "computed": IN_OPEN.replace("EFFECT", "pass").replace("NAME", "NAME.lower()"),
    "with a side effect": IN_OPEN.replace("EFFECT", "print('open')"),
    "from a global": "WORD = NAME\n" + LATE.replace("NAME", "WORD"),
    "for each record": LATE,
}


def counting(way, name, calls=""):
    return (way + COUNTING).replace("NAME", repr(name)).replace("CALLS", calls)


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_renamed_state_is_refused_until_it_is_migrated(job, way):
    job.run(counting(way, "n"), A * 2)  # the records have a field of that name too
    with pytest.raises(Refused, match=r"migrate_state\('n', to='count'\).*--drop-state add/n"):
        job.run(counting(way, "count"), A)
    assert job.run(counting(way, "count", ".migrate_state('n', to='count')")) == ["3"]


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.thorough
def test_an_edited_body_keeps_its_state(job, way):
    job.run(counting(way, "n"), A * 2)
    assert job.run(counting(way, "n").replace("+ 1", "+ 10"), A) == ["12"]


def test_a_state_may_come_to_be_asked_for_later(job):
    job.run(counting(WAYS["in open"], "n"), A)
    assert job.run(counting(LATE, "n"), A) == ["2"]


def test_a_name_that_only_running_the_function_shows_is_refused_when_it_opens(job):
    way = IN_OPEN.replace("EFFECT", "print('open')").replace("NAME", "NAME.lower()")
    job.run(counting(way, "n"), A)
    assert job.run(counting(way, "N"), A) == ["2"]
    with pytest.raises(Refused, match=r"no longer asks for.*--drop-state add/n"):
        job.run(counting(way, "count"), A, late=True)
    assert job.run(counting(way, "count"), drop=["add/n"]) == ["1"]


MANY = """
class Many(KeyedProcessFunction, CheckpointedFunction):
    def initialize_state(self, c):
        self.all = c.get_operator_state_store().get_list_state(ListStateDescriptor("all", ANY))
    def snapshot_state(self, c): pass
    def open(self, c):
        lasting = MapStateDescriptor("map", Types.STRING(), Types.LONG())
        lasting.enable_time_to_live(StateTtlConfig.new_builder(Time.days(1)).build())
        self.map = c.get_map_state(lasting)
        self.list = c.get_list_state(ListStateDescriptor("list", Types.LONG()))
    def process_element(self, r, ctx):
        self.map.put("sum", (self.map.get("sum") or 0) + r["n"])
        self.list.add(r["n"])
        self.all.add(r["n"])
        yield self.map.get("sum"), list(self.list.get()), self.all.get()
many = events.key_by(lambda r: r["k"]).process(Many()).uid("many")
out(many)
"""


@on("filesystem", "rocksdb")
def test_one_state_is_dropped_or_converted_once_and_the_others_stay(tmp_path, job, backend):
    job.run(MANY, A)
    text = MANY + "many.migrate_state('map', lambda n: n * 100).migrate_state('all', lambda n: -n)"
    assert job.run(text, A, drop=["many/list"]) == ["(1010, [10], [-10, 10])"]
    assert job.run(text, A, drop=["many/list"]) == ["(1020, [10, 10], [-10, 10, 10])"]
    again = text.replace("n * 100", "n + 1, version=2")
    assert job.run(again, A) == ["(1031, [10, 10, 10], [-10, 10, 10, 10])"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (('"all"', '"every"'), "the state 'all' of 'KeyedProcess': the job no longer asks"),
        (
            (
                'get_list_state(ListStateDescriptor("all',
                'get_union_list_state(ListStateDescriptor("all',
            ),
            "holds split state",
        ),
        (
            ('get_list_state(ListStateDescriptor("list"', 'get_state(ValueStateDescriptor("list"'),
            "holds list state",
        ),
        (
            ('"list", Types.LONG()', '"list", Types.STRING()'),
            r"list\(number\).*now declares list\(text\)",
        ),
        (
            ("Types.STRING(), Types.LONG()", "Types.INT(), Types.LONG()"),
            r"now declares dict\(number",
        ),
        (
            ("out(many)", "out(many.migrate_state('list', lambda n: 1 / 0))"),
            "raised ZeroDivisionError",
        ),
    ],
)
@pytest.mark.thorough
def test_a_state_that_no_longer_fits_is_refused(job, edit, message):
    job.run(MANY, A)
    with pytest.raises(Refused, match=message):
        job.run(MANY.replace(*edit), A)
    assert job.run(MANY.replace("Types.LONG()", "Types.DOUBLE()")) == ["(20, [10, 10], [10, 10])"]


def test_a_checkpoint_declares_each_state(job):
    pairs = "events.map(lambda r: (r['k'], 1)).key_by(lambda p: p[0], Types.STRING())"
    job.run(MANY + pairs + ".sum(1).uid('sum')", A)
    saved = Savepoint(job.folder / "checkpoints/job")
    states = [*saved.states("many"), *saved.states("sum")]
    assert {s.name: (s.kind, s.key_type, s.value_type, s.ttl_ms, s.settings) for s in states} == {
        "all": ("split", None, "declared list", None, {}),
        "list": ("list", "learnt text", "declared list(number)", None, {}),
        "map": ("map", "learnt text", "declared dict(text, number)", 86_400_000, {}),
        "headrace.reduced": (
            *("reducing", "declared text", "learnt tuple(text, number)", None),
            {"reduction": "sum", "field": "1"},
        ),
    }


def test_timers_that_nothing_would_handle_are_refused(job):
    text = """
class Later(KeyedProcessFunction):
    def process_element(self, r, ctx): ctx.timer_service().register_event_time_timer(10**13)
    def on_timer(self, time, ctx): yield time
out(events.key_by(lambda r: r["k"]).process(Later()))"""
    job.run(text, A)
    with pytest.raises(Refused, match="has no on_timer"):
        job.run(text.replace("on_timer", "on_time"), A)


SUM = 'out(events.map(lambda r: (r["k"], r["n"], "eu", r["id"])).key_by({}).{}.uid("total"))'


@pytest.mark.parametrize(
    ("selector", "reduction", "message"),
    [
        (
            "lambda p: (p[2], p[0]), Types.TUPLE([Types.STRING()] * 2)",
            "sum(1)",
            r"declares tuple\(text, text\)",
        ),
        ("lambda p: p[2]", "sum(1)", "saved under the key 'a', and would now have the key 'eu'"),
        ("lambda p: p[0]", "max(1)", "its reduction was sum, and is now max"),
        ("lambda p: p[0]", "sum(3)", "its field was 1, and is now 3"),
    ],
)
def test_a_running_result_that_would_mean_something_else_is_refused(
    job, selector, reduction, message
):
    job.run(SUM.format("lambda p: p[0]", "sum(1)"), A * 2)
    with pytest.raises(Refused, match=f"{message}.*--drop-state total"):
        job.run(SUM.format(selector, reduction), A)
    same = SUM.format(
        "lambda p: str(p[0]), Types.STRING()", "reduce(lambda a, b: (a[0], a[1] + b[1]))"
    )
    assert job.run(same) == ["('a', 30)"]


@pytest.mark.parametrize("tier", ["off", pytest.param("always", marks=pytest.mark.thorough)])
def test_an_undeclared_key_of_another_type_is_refused_when_it_comes(job, tier):
    settings = {"execution.native-tier": tier}
    job.run(counting(WAYS["in open"], "n"), A, settings=settings)
    edited = counting(WAYS["in open"], "n").replace('r["k"]', 'r["id"]')
    with pytest.raises(Refused, match="keys are of the type text, but the job now makes number"):
        job.run(edited, A, settings=settings)
    assert job.run(edited, drop=["add"], settings=settings) == ["1"]


def test_the_first_key_is_still_awaited_after_a_run_that_had_none(job):
    job.run(counting(WAYS["in open"], "n"), A)
    edited = counting(WAYS["in open"], "n").replace('r["k"]', 'r["id"]')
    edited = "events = events.filter(lambda r: r['n'] > 10)" + edited
    assert job.run(edited, A) == []
    assert "no sample reached" in job.check.notes[0]
    with pytest.raises(Refused, match="keys are of the type text"):
        job.run(edited, [{**A[0], "n": 11}])


def test_keys_of_several_types_are_no_change(job):
    text = counting(WAYS["in open"], "n")
    job.run(text, A)
    assert job.run(text, [{"k": 1}]) == ["1"]
    assert job.run("events = events.filter(bool)" + text, [{"k": None}, {"k": 1.0}]) == ["1", "2"]


def test_records_of_another_layout_do_not_meet_a_running_result(job):
    text = SUM.format("lambda p: p[0]", "sum(1)")
    job.run(text, A)
    wider = text.replace('r["id"])', 'r["id"], 0)')
    with pytest.raises(
        Refused, match=r"values are of the type tuple\(text, number, text, number\)"
    ):
        job.run(wider, A)
    migrated = wider.replace(".uid(", ".migrate_state('reduced', lambda p: (*p, 0)).uid(")
    assert job.run(migrated) == ["('a', 20, 'eu', 7, 0)"]


BALANCE = """
class Add(KeyedProcessFunction):
    def open(self, c): self.s = c.get_state(ValueStateDescriptor("b", ANY))
    def process_element(self, r, ctx):
        b = self.s.value() or Balance()
        b.total += r["n"]
        self.s.update(b)
        yield vars(b)
out(events.key_by(lambda r: r["k"]).process(Add()).uid("add"))"""
DATACLASS = "@dataclass\nclass Balance:\n    total: int = 0\n    note: str = ''\n"
PLAIN = "class Balance:\n    def __init__(self):\n        self.total, self.note = 0, ''\n"


@pytest.mark.parametrize("model", [DATACLASS, PLAIN], ids=["dataclass", "plain"])
def test_a_renamed_field_is_refused_until_it_is_migrated_or_dropped(job, model):
    job.run(model + BALANCE, A)
    renamed = (model + BALANCE).replace("total", "amount")
    with pytest.raises(Refused, match=r"Balance.total is gone.*10.*--drop-state Balance.total"):
        job.run(renamed, A)
    assert "10" in job.run(renamed, drop=["Balance.total"])[0]
    assert job.verdicts()["KeyedProcess"] == "migrated"


def test_a_field_that_holds_nothing_may_go_and_one_with_a_default_may_come(job):
    job.run(DATACLASS + BALANCE, A)
    assert job.run(DATACLASS.replace("note: str = ''", "") + BALANCE, A) == ["{'total': 20}"]
    assert job.run(DATACLASS + BALANCE, A) == ["{'total': 30, 'note': ''}"]


def test_a_plain_class_may_gain_an_attribute(job):
    job.run(PLAIN + BALANCE, A)
    assert "'tags': []" in job.run(PLAIN + "        self.tags = []" + BALANCE, A)[0]


def test_a_field_whose_values_no_longer_have_its_type_is_refused(job):
    job.run(DATACLASS + BALANCE, A)
    text = DATACLASS.replace("note: str", "note: list[str]") + BALANCE
    with pytest.raises(Refused, match=r"Balance.note is now of the type list\[str\]"):
        job.run(text, A)
    assert job.run(text, keep=["Balance.note"]) == ["{'total': 20, 'note': ''}"]


@on("filesystem", "rocksdb")
def test_a_class_may_move_between_modules_and_the_script(job, backend, monkeypatch):
    monkeypatch.syspath_prepend(job.folder)
    # A migration for an earlier change must not run for a class that has only moved.
    stale = "\nenv.register_state_migration('Balance', lambda old: 1 / 0)"
    for total, module in enumerate(["models", "domain", None, "ledger"], start=1):
        path = job.folder / f"{module}.py"
        path.write_text(f"from dataclasses import dataclass\n{DATACLASS}")
        sys.path_importer_cache.pop(str(job.folder), None)
        model = f"from {module} import Balance" if module else DATACLASS
        assert job.run(model + BALANCE + stale, A) == [f"{{'total': {10 * total}, 'note': ''}}"]
        sys.modules.pop(module, None)
        if module == "models":  # the other stays behind, as a stale copy
            path.unlink()


@pytest.mark.thorough
@on("filesystem", "rocksdb")
def test_a_key_that_gains_a_field_finds_its_state_in_another_subtask(job, backend):
    key = "@dataclass(frozen=True)\nclass Key:\n    name: str\n"
    text = counting(WAYS["in open"], "n").replace('r["k"]', 'Key(r["k"])')
    records = [{"k": f"key {n}"} for n in range(20)]
    job.run(key + text, records, parallelism=2)
    assert job.run(key + "    region: str = 'eu'\n" + text, records, parallelism=3) == ["2"] * 20


@pytest.mark.parametrize("base", ["Enum", "Flag"])
def test_the_members_of_an_enum_keep_their_names_when_one_is_inserted(job, base):
    text = f"""
from enum import {base}, auto
class Level({base}):
    LOW = auto()
    HIGH = auto()
first = events.map(lambda r: Level[r["level"]]).key_by(lambda _: 0).reduce(lambda a, b: a)
out(first.map(lambda level: level.name))"""
    job.run(text, [{"level": "HIGH"}])
    inserted = text.replace("HIGH =", "MIDDLE = auto()\n    HIGH =")
    assert job.run(inserted, [{"level": "LOW"}]) == ["HIGH"]
    assert job.run(inserted.replace("HIGH", "TOP"), [{"level": "LOW"}]) == ["TOP"]
    with pytest.raises(Refused, match="has lost the member 'TOP'"):
        job.run(text.replace("HIGH", "MIDDLE"), [{"level": "LOW"}])


@pytest.mark.thorough
def test_typed_state_is_compared_and_migrated_like_pickled_state(job):
    native = {"execution.native-tier": "always"}
    text = DATACLASS + BALANCE.replace("vars(b)", "b.total")
    job.run(text, A * 3000, settings=native)
    [state] = (job.folder / "checkpoints/job").glob("chk-*/task-0-0")
    assert b"typed" in state.read_bytes()
    renamed = text.replace("total", "amount")
    with pytest.raises(Refused, match=r"Balance.total is gone"):
        job.run(renamed, A, settings=native)
    renamed += "\nenv.register_state_migration('Balance', lambda old: Balance(-old['total']))"
    assert job.run(renamed, settings=native) == ["-29990"]


def test_a_renamed_broadcast_state_is_refused_until_it_is_migrated(job):
    text = """
RULES = MapStateDescriptor("rules", ANY, ANY)
class Seen(BroadcastProcessFunction):
    def process_element(self, r, ctx): pass
    def process_broadcast_element(self, r, ctx):
        ctx.get_broadcast_state(RULES).put(r["k"], 1)
        yield sorted(ctx.get_broadcast_state(RULES).keys())
seen = events.connect(events.broadcast(RULES)).process(Seen())
out(seen)
"""
    job.run(text, A)
    renamed = text.replace('"rules"', '"limits"')
    with pytest.raises(Refused, match=r"'rules'.*no longer asks"):
        job.run(renamed, [{"k": "b"}])
    assert job.run(renamed + "seen.migrate_state('rules', to='limits')") == ["['a', 'b']"]

"""Fields of JSON that a chain never reads are checked but not parsed, and nothing can tell."""

import json
import os
import random
from operator import itemgetter

import pytest

from headrace._engine.native.projection import has_documents
from headrace.common import Time, Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, ProcessWindowFunction
from headrace.datastream.connectors.file_system import FileSource
from headrace.datastream.formats.json import JsonLinesFormat
from headrace.datastream.state import ValueStateDescriptor
from headrace.datastream.window import TumblingEventTimeWindows
from support.awkward import a_document, a_float, a_text, damaged
from support.tiers import after_sampling, run_on, uncompiled

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
PIECES = [*'{}[]":,\\ \t\x000-+.eEu/é', "null", "true", "NaN", '"id":1,', "\\ud83d", "1e400", "00"]


def an_order(chance):
    order = {"id": chance.randrange(99), "note": a_text(chance), "weight": chance.random()}
    user = {"name": a_text(chance), "age": chance.randrange(99), "home": {"city": "Ulm", "zip": 1}}
    order |= {
        "user": chance.choice([user, user, user, None]),
        "items": [1, 2][: chance.randrange(3)],
    }
    return order | ({"coupon": "x"} if chance.random() < 0.3 else {})


def orders(count=200, seed=0):
    chance = random.Random(seed)
    return [json.dumps(an_order(chance)) for _ in range(count)]


def is_projected(run):
    return any(has_documents(each.columns.value) for each in run.chains[-1].plan.streams.values())


def mapped(function, lines=None):
    return after_sampling(lines or orders(), lambda s: s.map(json.loads).map(function))


@pytest.mark.parametrize(
    "function",
    [
        lambda o: (o["id"], o.get("coupon", "none"), "coupon" in o, o.get("unseen"), "rare" in o),
        lambda o: o["user"] and (o["user"]["home"]["city"], o["user"].get("age")),
        lambda o: (sum(o["items"]), o["items"], o is None, isinstance(o["user"], dict), not o),
        itemgetter("id", "note"),
    ],
)
def test_look_ups_are_all_that_a_projected_document_needs(function):
    run = mapped(function)
    assert is_projected(run)
    assert run.error is None and run.side_exits == []


def changed(order):
    order["id"] += 1
    return order["id"]


def grown(line):
    order = json.loads(line)
    order["items"].append(3)
    return len(order["items"])


@pytest.mark.parametrize(
    "function",
    [
        len,
        list,
        json.dumps,
        changed,
        lambda o: o,
        lambda o: o["user"],
        lambda o: {**o}["id"],
        lambda o: o == {"id": 1},
        lambda o: o.get("id" if o["id"] % 2 else "items", 0) == 1 and f"{o}",
        lambda o: [o[key] for key in o if key == "id"],
    ],
)
def test_any_other_use_gets_whole_documents_and_stays_native(function):
    run = mapped(function)
    assert not is_projected(run)
    assert run.error is None and run.side_exits == []


def test_a_list_in_a_document_may_still_change():
    run = after_sampling(orders(), lambda lines: lines.map(grown))
    assert run.error is None and run.side_exits == []


def test_unread_fields_may_have_any_type_and_order_but_must_be_json():
    def summary(line):
        try:
            order = json.loads(line)
        except json.JSONDecodeError:
            return "malformed"
        return order.get("id"), order.get("user") and order["user"].get("name"), "extra" in order

    chance, lines = random.Random(int(os.environ.get("FUZZ_SEED", "0"))), orders(60)
    for _ in range(3000 * SCALE):
        pairs = [f'"{key}": {json.dumps(value)}' for key, value in an_order(chance).items()]
        odd = chance.choice([a_document(chance), repr(a_float(chance)), "-1.5e-7", "0.5", "[]"])
        pairs[chance.choice([1, 2, 4])] = f'"{chance.choice(["note", "weight", "new"])}": {odd}'
        if chance.random() < 0.3:
            pairs = chance.choices(pairs, k=len(pairs))
        line = "{" + chance.choice([", ", ", ", ","]).join(pairs) + "}"
        lines.append(damaged(chance, line, PIECES) if chance.random() < 0.3 else line)
    usable = [line for line in lines if isinstance(_or_none(summary, line), tuple | str)]
    run = after_sampling(usable, lambda stream: stream.map(summary))
    assert run.error is None
    assert run.native_calls > len(usable) / 2


def _or_none(function, line):
    try:
        return function(line)
    except AttributeError:
        return None


def test_an_errors_report_has_the_whole_record():
    lines = [*orders(), '{"note": "é", "id": 100, "user": null, "new": [1.5]}']
    run = mapped(lambda order: 1 // (order["id"] - 100), lines)
    assert is_projected(run)
    assert "Record: {'id': 100, 'new': [1.5], 'note': 'é', 'user': None}" in run.error


def test_what_the_interpreter_emits_becomes_a_document_again():
    def user_of(order):
        if order["id"] % 10 == 0 and uncompiled(order["id"]) == 0:
            return {"name": ("no", "list")}
        return order["user"]

    def build(lines):
        users = lines.map(json.loads).map(user_of).filter(lambda user: user is not None)
        return users.map(lambda user: f"{user['name']}")

    run = after_sampling(orders(600), build)
    assert is_projected(run)
    assert run.stages[1].interpreted > 30 > run.stages[3].interpreted


class Previous(KeyedProcessFunction):
    def __init__(self, keeps_all):
        self.keeps_all = keeps_all

    def open(self, context):
        self.last = context.get_state(ValueStateDescriptor("last", Types.PICKLED_BYTE_ARRAY()))

    def process_element(self, order, context):
        yield (self.last.value() or {"id": -1})["id"]
        self.last.update(order if self.keeps_all else {"id": order["id"]})


class Ids(ProcessWindowFunction):
    def process(self, key, context, orders):
        yield sum(order["id"] for order in orders)


@pytest.mark.parametrize(
    ("finish", "projects"),
    [
        (lambda keyed: keyed.process(Previous(False)), True),
        (lambda keyed: keyed.process(Previous(True)), False),
        (
            lambda keyed: keyed.window(TumblingEventTimeWindows.of(Time.hours(1))).process(Ids()),
            False,
        ),
        (lambda keyed: keyed.map(lambda order: order["id"]).start_new_chain(), False),
    ],
    ids=["a part in state", "all in state", "window", "channel"],
)
def test_state_and_channels_get_whole_records(finish, projects):
    def build(lines):
        marks = WatermarkStrategy.no_watermarks().with_timestamp_assigner(lambda o, _: 2**40)
        timed = lines.map(json.loads).assign_timestamps_and_watermarks(marks)
        return finish(timed.key_by(lambda order: order["id"] % 3))

    run = after_sampling(orders(), build)
    assert run.error is None and run.side_exits == []
    assert (
        any(has_documents(s.columns.value) for c in run.chains for s in c.plan.streams.values())
        == projects
    )


@pytest.mark.parametrize("last", ["{}", '{"id": 1, "x": 1e999}', '{"id": 1, "x": [1,]}', "null"])
def test_a_file_of_json_values_is_projected_and_its_bad_lines_are_still_bad(tmp_path, last):
    (tmp_path / "in").write_text("\n".join([*orders(3000), last, ""]))

    def build(env):
        source = FileSource.for_record_stream_format(JsonLinesFormat(), str(tmp_path)).build()
        values = env.from_source(source, WatermarkStrategy.no_watermarks(), "orders")
        return values.map(lambda order: order["id"])

    run = run_on("always", build)
    assert is_projected(run) and run.native_calls > 1000
    assert run.error == run_on("off", build).error
    assert "line 3001" in run.error

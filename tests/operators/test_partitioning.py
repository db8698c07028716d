"""Which subtask gets a record, and which operators share a task."""

import json

import pytest

from headrace.common import Types, WatermarkStrategy
from headrace.datastream import MapFunction
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from headrace.errors import InvalidJobError, JobExecutionError
from support.jobs import collect, new_env

COUNT = 240


class Arrival(MapFunction):
    def __init__(self, label):
        self.label = label

    def map(self, value):
        return self.label, *value, self.get_runtime_context().get_index_of_this_subtask()


class Departure(MapFunction):
    def map(self, value):
        return value, self.get_runtime_context().get_index_of_this_subtask()


@pytest.fixture(scope="module")
def routes():
    """By partitioner: `(number, sender, receiver)` from two senders. One job serves every test."""
    env = new_env(parallelism=2)
    numbers = NumberSequenceSource(0, COUNT - 1)
    sent = env.from_source(numbers, WatermarkStrategy.no_watermarks(), "in").map(Departure())
    dealt = {
        "default": (sent, 4),
        "forward": (sent.forward(), 2),
        "rebalance": (sent.rebalance(), 4),
        "shuffle": (sent.shuffle(), 4),
        "rescale up": (sent.rescale(), 4),
        "rescale down": (sent.rescale(), 1),
        "broadcast": (sent.broadcast(), 3),
        "global": (sent.global_(), 4),
        "custom": (sent.partition_custom(lambda key, n: key % n, lambda r: r[0] // 10), 3),
        "key_by": (sent.key_by(lambda r: r[0] % 40), 4),
    }
    first, *rest = (s.map(Arrival(name)).set_parallelism(n) for name, (s, n) in dealt.items())
    results = collect(first.union(*rest).map(tuple).set_parallelism(1))
    return {name: [result[1:] for result in results if result[0] == name] for name in dealt}


def channels(route):
    return {(sender, receiver) for _, sender, receiver in route}


def test_each_record_arrives_once_but_under_broadcast(routes):
    for name, route in routes.items():
        copies = 3 if name == "broadcast" else 1
        assert sorted(number for number, _, _ in route) == sorted([*range(COUNT)] * copies), name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("forward", {(0, 0), (1, 1)}),
        ("rescale up", {(0, 0), (0, 1), (1, 2), (1, 3)}),
        ("rescale down", {(0, 0), (1, 0)}),
        ("global", {(0, 0), (1, 0)}),
        ("shuffle", {(sender, receiver) for sender in range(2) for receiver in range(4)}),
    ],
)
def test_a_partitioner_uses_its_channels(routes, name, expected):
    assert channels(routes[name]) == expected


@pytest.mark.parametrize("name", ["default", "rebalance", "rescale up"])
def test_dealing_in_turn_is_even(routes, name):
    receivers = [receiver for _, _, receiver in routes[name]]
    assert [receivers.count(n) for n in range(4)] == [COUNT // 4] * 4


def test_broadcast_reaches_every_subtask(routes):
    arrivals = {(number, receiver) for number, _, receiver in routes["broadcast"]}
    assert arrivals == {(number, receiver) for number in range(COUNT) for receiver in range(3)}


def test_a_custom_partitioner_gets_the_key_and_the_number_of_subtasks(routes):
    assert all(receiver == number // 10 % 3 for number, _, receiver in routes["custom"])


def test_a_key_has_one_subtask_and_every_subtask_has_keys(routes):
    owners = {(number % 40, receiver) for number, _, receiver in routes["key_by"]}
    assert len(owners) == 40
    assert {receiver for _, receiver in owners} == {0, 1, 2, 3}


def test_records_that_share_a_path_stay_in_order(routes):
    for name, route in routes.items():
        for channel in channels(route):
            numbers = [each[0] for each in route if each[1:] == channel]
            assert numbers == sorted(numbers), name


@pytest.mark.parametrize("choice", [1, -1, "0", None])
def test_a_custom_partitioner_must_choose_a_subtask(choice):
    dealt = new_env().from_collection([7]).partition_custom(lambda key, n: choice, lambda r: r)
    with pytest.raises(JobExecutionError, match="partition"):
        collect(dealt)


def test_forward_refuses_a_change_of_parallelism():
    env = new_env(parallelism=2)
    env.from_collection([1]).forward().map(str).name("text").print()
    with pytest.raises(InvalidJobError, match=r"forward\(\) .* 'text' at 2: use rebalance\(\)"):
        env.execute()


class TaskName(MapFunction):
    def map(self, value):
        return [*value, self.get_runtime_context().get_task_name()]


def tasks(env, hint):
    """The names of the tasks that run the maps a, b and c, where b has the hint."""
    stream = env.from_collection([[]]).name("in").map(TaskName()).name("a")
    [names] = collect(hint(stream.map(TaskName()).name("b")).map(TaskName()).name("c"))
    return names


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        (lambda b: b, ["in -> a -> b -> c -> Collect"] * 3),
        (lambda b: b.start_new_chain(), ["in -> a", *["b -> c -> Collect"] * 2]),
        (lambda b: b.disable_chaining(), ["in -> a", "b", "c -> Collect"]),
        (lambda b: b.slot_sharing_group("own"), ["in -> a -> b -> c -> Collect"] * 3),
    ],
)
def test_chaining_hints_decide_what_shares_a_task(hint, expected):
    assert tasks(new_env(), hint) == expected


def test_chaining_can_be_turned_off_for_the_job():
    assert tasks(new_env().disable_operator_chaining(), lambda b: b) == ["a", "b", "c"]


def test_a_chain_may_be_longer_than_python_can_nest():
    stream = new_env().from_collection([0])
    for _ in range(60):
        stream = stream.flat_map(lambda n: [n + 1]).filter(bool)
    assert collect(stream) == [60]


def test_the_execution_plan_has_flinks_layout_and_leaves_the_job_to_run(capfd):
    env = new_env()
    words = env.from_collection(["a"]).name("in").set_description("one word")
    pairs = words.map(lambda word: (word, 1), Types.TUPLE([Types.STRING(), Types.INT()]))
    pairs.name("pair").key_by(lambda pair: pair[0]).sum(1).print().name("out")
    nodes = json.loads(env.get_execution_plan())["nodes"]
    assert nodes[0] == {
        "id": 1,
        "type": "in",
        "pact": "Data Source",
        "contents": "one word",
        "parallelism": 1,
    }
    assert [(node["type"], node["pact"], node["predecessors"]) for node in nodes[1:]] == [
        ("pair", "Operator", [{"id": 1, "ship_strategy": "FORWARD", "side": "second"}]),
        ("Reduce", "Operator", [{"id": 2, "ship_strategy": "HASH", "side": "second"}]),
        ("out", "Data Sink", [{"id": 3, "ship_strategy": "FORWARD", "side": "second"}]),
    ]
    env.execute()
    assert capfd.readouterr().out == "(a,1)\n"

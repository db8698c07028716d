import pytest

from headrace.common import Row, Types
from headrace.datastream.connectors import NumberSequenceSource
from headrace.errors import BadRecordError, RestoreError
from support.interrupted import Copying, read
from support.jobs import collect, new_env

TOP = 2**63 - 1


@pytest.mark.parametrize(
    ("start", "end", "parallelism"),
    [(7, 7, 1), (-5000, 5000, 1), (TOP - 2, TOP, 1), (-9000, 9001, 3), (1, 2, 3)],
)
def test_a_sequence_has_each_number_once_with_both_ends(start, end, parallelism):
    numbers = collect(read(new_env(parallelism=parallelism), NumberSequenceSource(start, end)))
    assert (numbers if parallelism == 1 else sorted(numbers)) == list(range(start, end + 1))


def test_a_sequence_too_long_to_end_starts_at_once():
    numbers = read(new_env(), NumberSequenceSource(-TOP - 1, TOP))
    assert numbers.execute_and_collect(limit=2) == [-TOP - 1, -TOP]


@pytest.mark.parametrize(
    ("start", "end", "error"), [(5, 1, ValueError), (0, TOP + 1, ValueError), (0, 1e3, TypeError)]
)
def test_a_sequence_needs_rising_longs(start, end, error):
    with pytest.raises(error, match="NumberSequenceSource"):
        NumberSequenceSource(start, end)


@pytest.mark.parametrize("records", [[], [None, 1, "a", (2, [3])], range(3000)], ids=len)
def test_a_collection_flows_in_order(records):
    assert collect(new_env().from_collection(iter(records))) == list(records)


def test_a_collection_is_copied_so_that_neither_side_sees_the_others_changes():
    shared, env = [1], new_env()
    stream = env.from_collection([shared, shared])
    shared.append(2)
    assert collect(stream.map(lambda each: each.append(3) or each)) == [[1, 3], [1, 3]]
    assert shared == [1, 2]


def test_a_collection_is_converted_to_its_type_and_a_misfit_named_by_index():
    row_type = Types.ROW_NAMED(["site", "level"], [Types.STRING(), Types.INT()])
    assert collect(new_env().from_collection([("a", 1)], row_type)) == [Row(site="a", level=1)]
    with pytest.raises(BadRecordError, match=r"at index 1: field 'level' .* 'high'"):
        new_env().from_collection([("a", 1), ("b", "high")], row_type)


@pytest.mark.parametrize("collection", ["text", b"bytes", 3, None])
def test_a_collection_must_hold_records(collection):
    with pytest.raises(TypeError, match=r"from_collection\(\) needs a list"):
        new_env().from_collection(collection)


def test_a_collection_resumes_where_it_was(tmp_path):
    job = Copying(tmp_path, lambda env: env.from_collection(range(3000)))
    assert 0 < len(job.fail()) < len(job.fail(parallelism=2)) < 3000
    assert sorted(map(int, job.finish())) == list(range(3000))


@pytest.mark.parametrize(
    "make",
    [
        lambda env, size: env.from_collection(range(size)),
        lambda env, size: read(env, NumberSequenceSource(1, size)),
    ],
)
def test_input_of_another_size_is_not_resumed(tmp_path, make):
    Copying(tmp_path, lambda env: make(env, 3000)).fail()
    with pytest.raises(RestoreError, match=r"3,?000.*4,?000|4,?000.*3,?000"):
        Copying(tmp_path, lambda env: make(env, 4000)).finish()

"""The work for a file depends neither on how many others overlap with it nor on how many wait."""

import gzip

import pytest

from headrace._engine.operators.split_states import SplitStates, restored_states
from headrace._engine.state.serializer import Serializer
from headrace._engine.time.splits import SplitWatermarks
from headrace.common import WatermarkStrategy
from headrace.common.watermark_strategy import WatermarkGenerator
from headrace.datastream.connectors.file_system import FileSource
from support.interrupted import Copying, file_source, read
from support.jobs import collect, new_env


def test_overlapping_files_past_those_kept_open_are_seldom_opened_again(tmp_path, monkeypatch):
    """Each opening unpacks a file from its start. To take strict turns would need thousands."""
    data = gzip.compress("".join(f"{time:06} {'x' * 90}\n" for time in range(1500)).encode())
    for number in range(70):
        (tmp_path / f"{number}.gz").write_bytes(data)
    openings = tmp_path / ".openings"

    def counted(self, split, position, read=FileSource.read):
        with open(openings, "a") as log:
            log.write(".")
        return read(self, split, position)

    monkeypatch.setattr(FileSource, "read", counted)
    strategy = WatermarkStrategy.for_monotonous_timestamps()
    strategy = strategy.with_timestamp_assigner(lambda line, _: int(line[:6]))
    lines = new_env().from_source(file_source(tmp_path).build(), strategy, "in")
    assert len(collect(lines.filter(lambda line: line.startswith("001499")))) == 70
    assert 70 < openings.stat().st_size < 210


def test_a_watermark_asks_few_of_the_splits_that_wait():
    asked = []

    class Counting(WatermarkGenerator):
        def on_event(self, event, event_timestamp, output):
            pass

        def on_periodic_emit(self, output):
            asked.append(output)
            output.emit_watermark(max(output.highest, 1))

    times = SplitWatermarks(WatermarkStrategy.for_generator(Counting))
    for number in range(10_000):
        times.add(str(number), 1)
    times.enter("9000").believe(7)
    times.refresh()
    assert len(asked) < 300
    assert (times.splits["9000"].watermark, times.highest()) == (7, 7)
    assert times.saved() == [("0", 1)]
    for number in {*range(10_000)} - {9000}:
        times.finish(str(number))
    assert [event.timestamp for event in times.events()] == [7]


def test_a_checkpoint_visits_few_of_the_splits_that_have_not_changed():
    visited, positions = [], dict.fromkeys(map(str, range(10_000)))

    def state_of(name):
        visited.append(name)
        return name, positions[name], [], False

    states = SplitStates(state_of, serializer := Serializer())
    for name in positions:
        states.note_change(name)
    states.saved()
    visited.clear()
    positions["5"] = 1
    states.note_change("5")
    del positions["6"]
    states.forget("6")
    restored = restored_states(states.saved(), serializer)
    assert [state[:2] for state in restored] == list(positions.items())
    assert len(visited) < 1100


@pytest.mark.thorough
def test_thousands_of_files_are_read_once_through_a_failure_and_a_rescale(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(2500):
        (tmp_path / f"in/{number}").write_text(f"{number}\n")
    job = Copying(tmp_path, lambda env: read(env, file_source(tmp_path / "in").build()))
    assert job.fail()
    assert job.fail(parallelism=2)
    assert sorted(map(int, job.finish(parallelism=3))) == list(range(2500))

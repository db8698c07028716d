from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.core.elements import Idleness, Listing, Pulse, Watermark
from headrace._engine.time.merger import WatermarkMerger

IDLE, AWAKE = Idleness(True), Idleness(False)


def merger_at(*timestamps):
    merger = WatermarkMerger(len(timestamps))
    for index, timestamp in enumerate(timestamps):
        merger.merge(index, Watermark(timestamp))
    return merger


def test_the_output_is_the_lowest_input_and_rises_strictly():
    merger = WatermarkMerger(2)
    assert merger.merge(0, Watermark(10)) == []
    assert merger.merge(1, Watermark(5)) == [Watermark(5)]
    assert merger.merge(1, Watermark(3)) == merger.merge(0, Watermark(20)) == []
    assert merger.merge(1, Watermark(30)) == [Watermark(20)]


def test_an_input_that_wakes_is_left_out_until_it_catches_up():
    merger = merger_at(5, 10)
    assert merger.merge(0, IDLE) == [Watermark(10)]
    assert merger.merge(0, AWAKE) == merger.merge(0, Watermark(7)) == []
    assert merger.merge(1, Watermark(20)) == [Watermark(20)]
    assert merger.merge(0, Watermark(25)) == []
    assert merger.merge(1, Watermark(40)) == [Watermark(25)]


def test_when_all_are_idle_the_highest_goes_out_first():
    merger = merger_at(5, 10)
    assert merger.merge(1, IDLE) == []
    assert merger.merge(0, IDLE) == [Watermark(10), IDLE]
    assert merger.merge(0, AWAKE) == [AWAKE]


def test_an_ended_input_does_not_end_time_for_an_idle_one():
    merger = merger_at(5, MAX_TIMESTAMP)
    assert merger.merge(0, IDLE) == [IDLE]
    assert merger.merge(0, Watermark(MAX_TIMESTAMP)) == [AWAKE, Watermark(MAX_TIMESTAMP)]


def test_a_claim_to_be_idle_from_before_a_listing_is_void():
    merger = merger_at(5, 10)
    assert merger.merge(1, Listing(1)) == [Listing(1)]
    assert merger.merge(0, IDLE) == merger.merge(0, Listing(1)) == []
    assert merger.merge(0, IDLE) == [Watermark(10)]


def test_a_pulse_passes_once_every_running_input_has_sent_one():
    merger = merger_at(1, 1, MAX_TIMESTAMP)
    assert merger.merge(0, Pulse()) == merger.merge(0, Pulse()) == []
    assert merger.merge(1, Pulse()) == [Pulse()]

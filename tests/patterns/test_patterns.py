"""The pattern API: its functions, its limits and its errors."""

import pytest

from headrace.cep import (
    CEP,
    AfterMatchSkipStrategy,
    IterativeCondition,
    Pattern,
    PatternProcessFunction,
    SimpleCondition,
    TimedOutPartialMatchHandler,
)
from headrace.common import Duration, WatermarkStrategy
from headrace.datastream import OutputTag
from headrace.errors import InvalidJobError, JobExecutionError, UnsupportedError
from support.jobs import collect, new_env
from support.patterns import events_of, outcomes, parse
from support.scripted import WithTimestamp, first_field, timed
from support.tiers import wholly_native

ms = Duration.of_millis
SIDE = OutputTag("side")
PAYMENTS = [("ann", 1, 5), ("bo", 2, 1), ("ann", 3, 7), ("ann", 4, 900), ("bo", 20, 900)]


class Small(SimpleCondition):
    def open(self, runtime_context):
        self.limit = 10

    def filter(self, value):
        return value[2] < self.limit


class FarAboveTheRest(IterativeCondition):
    def filter(self, value, ctx):
        return value[2] > 50 * sum(each[2] for each in ctx.get_events_for_pattern("small"))


PROBING = (
    Pattern.begin("small", AfterMatchSkipStrategy.skip_past_last_event())
    .where(Small())
    .one_or_more()
    .followed_by("large")
    .where(FarAboveTheRest())
    .within(ms(10))
)


class Report(PatternProcessFunction, TimedOutPartialMatchHandler):
    def process_match(self, match, ctx):
        yield "match", len(match["small"]), ctx.timestamp()

    def process_timed_out_match(self, match, ctx):
        yield "timeout", len(match), ctx.timestamp()


def payments(env=None):
    return timed(env or new_env(), PAYMENTS).key_by(first_field)


def test_a_function_gets_matches_and_timeouts_with_their_times():
    found = CEP.pattern(payments(), PROBING).process(Report()).process(WithTimestamp())
    assert collect(found) == [(("match", 2, 4), 4), (("timeout", 1, 12), 12)]


def test_flat_select_gives_any_number_of_records():
    found = CEP.pattern(payments(), PROBING).flat_select(
        lambda match: match["small"], timeout_tag=SIDE, on_timeout=lambda match, time: [time, time]
    )
    assert collect(found.union(found.get_side_output(SIDE))) == [PAYMENTS[0], PAYMENTS[2], 12, 12]


@pytest.mark.thorough
def test_a_pattern_compiles():
    many = [(f"{key}{n % 50}", 30 * n + time, x) for n in range(400) for key, time, x in PAYMENTS]

    def build(env):
        times = WatermarkStrategy.for_bounded_out_of_orderness(ms(30))
        events = env.from_collection(many).assign_timestamps_and_watermarks(
            times.with_timestamp_assigner(lambda payment, _: payment[1])
        )
        return CEP.pattern(events.key_by(first_field), PROBING).process(Report())

    assert len(wholly_native(build).records) == 800


def test_late_events_go_to_their_side_output():
    keyed = timed(new_env(), [*PAYMENTS, ("ann", 2, 6)]).key_by(first_field)
    found = CEP.pattern(keyed, PROBING).side_output_late_data(SIDE).select(len)
    assert collect(found.get_side_output(SIDE)) == [("ann", 2, 6)]


def test_processing_time_needs_no_timestamps_and_no_keys():
    pattern = (
        Pattern.begin("text").subtype(str).next("number").where(lambda e: e == 1).or_(callable)
    )
    events = new_env().from_collection(["a", 1, "b", 2, 1])
    found = CEP.pattern(events, pattern).in_processing_time().select(dict)
    assert collect(found) == [{"text": ["a"], "number": [1]}]


def test_a_match_that_waits_behind_an_earlier_partial_one_is_emitted_at_the_end():
    text = "begin p skip_to_next, where ab, followed_by q, where ab<p"
    keyed = timed(new_env(), events_of(["ab"])).key_by(first_field)
    assert collect(outcomes(keyed, text)) == [(0, "matches", "p0 q1")]
    text = "begin p skip_to_next, where ab, followed_by q, where bc<p, next r, where d, optional"
    keyed = timed(new_env(), events_of(["bab"])).key_by(first_field)
    assert collect(outcomes(keyed, text)) == [(0, "matches", "p1 q2")]


def test_long_runs_of_events_that_lead_nowhere_are_swept_away():
    word = "a" + "bd" * 400 + "bc"
    text = "begin p, where a, followed_by_any q, where b, next r, where c"
    keyed = timed(new_env(), events_of([word])).key_by(first_field)
    assert collect(outcomes(keyed, text)) == [(0, "matches", "p0 q801 r802")]


def test_too_many_partial_matches_are_an_error():
    keyed = timed(new_env(), events_of(["a" * 40])).key_by(first_field)
    pattern = parse("begin p, where a, one_or_more, allow_combinations, next q, where b")
    with pytest.raises(JobExecutionError, match=r"more than 10,000 partial matches.*within"):
        collect(CEP.pattern(keyed, pattern).select(len))


def test_a_missing_step_to_skip_to_can_be_an_error():
    skip = AfterMatchSkipStrategy.skip_to_first("b").throw_exception_on_miss()
    pattern = Pattern.begin("a", skip).next("b").optional()
    with pytest.raises(JobExecutionError, match="has taken no event"):
        collect(CEP.pattern(payments(), pattern).select(len))


def test_events_without_timestamps_are_an_error():
    events = new_env().from_collection(PAYMENTS)
    with pytest.raises(JobExecutionError, match="needs timestamps"):
        collect(CEP.pattern(events, PROBING).select(len))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda p: p.next("a"), "needs a new name"),
        (lambda p: p.next(Pattern.begin("b")), "does not support groups"),
        (lambda p: p.greedy(), "needs one_or_more"),
        (lambda p: p.times(2).one_or_more(), "already has a quantifier"),
        (lambda p: p.times(3, 2), "at most 2"),
        (lambda p: p.one_or_more().greedy(), "cannot be greedy"),
        (lambda p: p.optional().not_next("b"), "cannot follow the optional step"),
        (lambda p: p.not_next("b").times(2), "does not apply to the negation"),
        (lambda p: p.not_followed_by("b"), r"needs within\(\)"),
        (lambda p: p.where(lambda: True), r"needs a function of \(event\)"),
        (lambda p: Pattern.begin("a", AfterMatchSkipStrategy.skip_to_last("b")), "names 'b'"),
    ],
)
def test_a_pattern_that_makes_no_sense_is_refused(build, message):
    with pytest.raises((InvalidJobError, UnsupportedError, TypeError, ValueError), match=message):
        CEP.pattern(payments(), build(Pattern.begin("a"))).select(len)


def test_a_condition_that_fails_on_an_event_which_no_match_asks_it_about_is_no_error():
    pattern = Pattern.begin("a").where(lambda e: e[2] == 5)
    pattern = pattern.followed_by("b").where(lambda e: 900 / (e[2] - 1) < 2)
    assert pattern._rules().has_pure_conditions
    assert collect(CEP.pattern(payments(), pattern).select(lambda m: m["b"][0])) == [PAYMENTS[3]]


def test_a_condition_sees_what_an_earlier_match_has_changed():
    limits = {"b": 100}

    def lower_the_limit(match):
        limits["b"] = 5
        return match["b"][0][1]

    pattern = Pattern.begin("b").where(lambda e: e[2] > limits["b"])
    times = WatermarkStrategy.for_bounded_out_of_orderness(ms(1000))
    events = new_env().from_collection([("ann", 1, 7), ("ann", 2, 900), ("ann", 3, 7)])
    events = events.assign_timestamps_and_watermarks(
        times.with_timestamp_assigner(lambda e, _: e[1])
    )
    assert collect(CEP.pattern(events.key_by(first_field), pattern).select(lower_the_limit)) == [
        2,
        3,
    ]


def test_a_late_event_that_meets_no_condition_still_goes_to_the_side_output():
    keyed = timed(new_env(), [*PAYMENTS, ("ann", 2, 6)]).key_by(first_field)
    found = (
        CEP.pattern(keyed, Pattern.begin("p").where(lambda e: e[2] > 100))
        .side_output_late_data(SIDE)
        .select(len)
    )
    assert Pattern.begin("p").where(lambda e: e[2] > 100)._rules().has_pure_conditions
    assert collect(found.get_side_output(SIDE)) == [("ann", 2, 6)]


def test_a_condition_with_a_side_effect_is_asked_once_and_in_order_of_time():
    asked = []
    pattern = Pattern.begin("b").where(lambda e: asked.append(e[1]) or True)
    times = WatermarkStrategy.for_bounded_out_of_orderness(ms(1000))
    events = new_env().from_collection([("ann", 2), ("ann", 1)])
    events = events.assign_timestamps_and_watermarks(
        times.with_timestamp_assigner(lambda e, _: e[1])
    )
    found = CEP.pattern(events.key_by(first_field), pattern).select(lambda _: [*asked])
    assert collect(found) == [[1], [1, 2]]

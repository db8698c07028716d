"""Patterns as text, which Flink's recorder reads too, and jobs that run them on words.

An input is a word. Each letter is an event, whose time is its place in the word. A match is written
as its steps' names with the times of their events, as in `p0 q2 q3`.
"""

from collections import defaultdict

from headrace.cep import CEP, AfterMatchSkipStrategy, Pattern
from headrace.common import Duration
from headrace.datastream import OutputTag

TIMEOUTS = OutputTag("timeouts")
LETTERS = "abcd"


def condition(text):
    """`ab` fits those letters. `ab<p` also needs a letter unlike the last that `p` took."""
    letters, _, step = text.partition("<")

    def differs(event, ctx):
        taken = ctx.get_events_for_pattern(step)
        return event[2] in letters and not (taken and taken[-1][2] == event[2])

    return differs if step else lambda event: event[2] in letters


def parse(text):
    (_, name, *skip), *calls = (call.split() for call in text.split(", "))
    strategy = getattr(AfterMatchSkipStrategy, skip[0])(*skip[1:]) if skip else None
    pattern = Pattern.begin(name, strategy)
    for method, *arguments in calls:
        if method in ("where", "or_", "until"):
            arguments = [condition(*arguments)]
        elif method == "within":
            arguments = [Duration.of_millis(int(*arguments))]
        elif method.startswith("times"):
            arguments = map(int, arguments)
        pattern = getattr(pattern, method)(*arguments)
    return pattern


def events_of(words):
    events = [(key, at, letter) for key, word in enumerate(words) for at, letter in enumerate(word)]
    return sorted(events, key=lambda event: event[1])


def _spelled(match):
    key = [events[0][0] for events in match.values()][0]  # noqa: RUF015
    return key, " ".join([f"{name}{event[1]}" for name in match for event in match[name]])


def outcomes(keyed, text):
    """A stream of `(input, "matches" or "timeouts", the match)`."""
    matches = CEP.pattern(keyed, parse(text)).select(
        _spelled, timeout_tag=TIMEOUTS, on_timeout=lambda match, time: _spelled(match)
    )
    timeouts = matches.get_side_output(TIMEOUTS).map(lambda each: (each[0], "timeouts", each[1]))
    return matches.map(lambda each: (each[0], "matches", each[1])).union(timeouts)


def by_input(records):
    found = defaultdict(list)
    for key, kind, match in sorted(records):
        found[key, kind].append(match)
    return found


def random_word(rng, length=9):
    return "".join(rng.choices(LETTERS, [4, 3, 2, 1], k=length))


def random_pattern(rng, skips=True):
    """It is one that both Flink and headrace accept."""
    names = "pqrs"[: rng.randint(1, 4)]
    steps, positive, is_optional = [], [], False
    for name in names:
        link = rng.choice(["next", "followed_by", "followed_by", "followed_by_any"])
        if steps and not is_optional and rng.random() < 0.25:
            steps.append([f"{rng.choice(['not_next', 'not_followed_by'])} {name}"])
            steps[-1].append(f"where {rng.choice(LETTERS)}")
            continue
        positive.append(name)
        letters = "".join(rng.sample(LETTERS, rng.choice([1, 1, 2])))
        earlier = f"<{rng.choice(positive)}" if rng.random() < 0.15 else ""
        calls = [f"{link if steps else 'begin'} {name}", f"where {letters}{earlier}"]
        calls += _random_quantifier(rng)
        is_optional = len(names) > 1 and rng.random() < 0.2
        is_optional &= not (steps and "greedy" in steps[-1])  # which Flink refuses
        steps.append(calls + ["optional"] * is_optional)
    takers = [calls for calls in steps if not calls[0].startswith("not")]
    takers[-1][:] = [call for call in takers[-1] if call != "greedy"]
    if all("optional" in calls for calls in takers):
        takers[0].remove("optional")
    if skips and rng.random() < 0.35:
        name = rng.choice(positive)
        strategies = "to_next", "past_last_event", f"to_first {name}", f"to_last {name}"
        steps[0][0] += f" skip_{rng.choice(strategies)}"
    after_last = steps[steps.index(takers[-1]) :]
    if any(calls[0].startswith("not_followed") for calls in after_last) or rng.random() < 0.4:
        steps.append([f"within {rng.randint(3, 7)}"])
    return ", ".join(call for calls in steps for call in calls)


def _random_quantifier(rng):
    if rng.random() < 0.5:
        return []
    calls = [rng.choice(["one_or_more", "one_or_more", "times 2", "times 1 3", "times_or_more 2"])]
    calls += rng.choice([[], [], ["consecutive"], ["allow_combinations"]])
    if "allow_combinations" not in calls and calls[0] != "times 2" and rng.random() < 0.25:
        calls.append("greedy")
    if "more" in calls[0] and rng.random() < 0.2:
        calls.append(f"until {rng.choice(LETTERS)}")
    return calls

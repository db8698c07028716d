"""Random patterns give what Flink 2.3's CEP library gave. `flink/record.py` made the recording."""

import json
from pathlib import Path

import pytest

from support.jobs import collect, new_env
from support.patterns import by_input, events_of, outcomes
from support.scripted import first_field, timed

LINES = (Path(__file__).parent / "flink" / "recorded.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in LINES]

# Flink never emits a match that is still waiting behind an earlier partial match when the input
# ends.
LOSES_MATCHES = {10, 39, 70, 100}
# Flink lets a repeating step pass over a negation's event if another negation comes before that
# one.
KEEPS_PARTIAL_MATCHES = {97}
# Two matches begin and end with the same events, and the skip strategy does not say which one
# counts.
TIES = {148}


def found_for(numbers, tier):
    env = new_env({"execution.native-tier": tier})
    branches = []
    for number in numbers:
        keyed = timed(env, events_of(CASES[number]["inputs"]), 1).key_by(first_field)
        found = outcomes(keyed, CASES[number]["pattern"])
        branches.append(found.map(lambda each, n=number: ((n, each[0]), *each[1:])))
    return by_input(collect(branches[0].union(*branches[1:])))


def ends(matches):
    return [(match.split()[0], match.split()[-1]) for match in matches]


@pytest.mark.parametrize(
    ("tier", "numbers"),
    [
        ("off", range(50)),
        pytest.param("off", range(50, len(CASES)), marks=pytest.mark.thorough),
        pytest.param("always", range(0, len(CASES), 25), marks=pytest.mark.thorough),
        pytest.param("always", range(len(CASES)), marks=pytest.mark.exhaustive),
    ],
)
def test_the_same_matches_and_timeouts(tier, numbers):
    found = found_for(numbers, tier)
    for number in numbers:
        for key, (word, flinks) in enumerate(CASES[number]["inputs"].items()):
            case = f"{number}: {CASES[number]['pattern']} on {word}"
            matches, timeouts = (found[(number, key), kind] for kind in ("matches", "timeouts"))
            if number in LOSES_MATCHES:
                assert set(matches) >= set(flinks["matches"]), case
            elif number in TIES:
                assert sorted(ends(matches)) == sorted(ends(flinks["matches"])), case
            else:
                assert matches == flinks["matches"], case
            # Flink reports a partial match once for each step that could have taken its next event.
            if number in KEEPS_PARTIAL_MATCHES:
                assert set(timeouts) <= set(flinks["timeouts"]), case
            else:
                assert timeouts == sorted(set(flinks["timeouts"])), case

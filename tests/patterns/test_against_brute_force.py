"""Random patterns on disordered input, against a search through all choices of events."""

import random
from types import SimpleNamespace

import pytest

from support.jobs import collect, new_env
from support.patterns import by_input, events_of, outcomes, random_pattern, random_word
from support.scripted import first_field, timed

INNER = {"consecutive": "next", "allow_combinations": "followed_by_any"}


def read(text):
    steps, within, last = [], None, None
    for method, *arguments in (call.split() for call in text.split(", ")):
        numbers = [int(each) for each in arguments if each.isdigit()]
        if method == "within":
            [within] = numbers
        elif method in ("begin", "next", "followed_by", "followed_by_any"):
            last = SimpleNamespace(name=arguments[0], entry=method, inner="followed_by", until="")
            vars(last).update(least=1, most=1, optional=False, not_next="", not_followed_by="")
            steps.append(last)
        elif method.startswith("not_"):
            last = method
        elif method == "where" and isinstance(last, str):
            setattr(steps[-1], last, getattr(steps[-1], last) + arguments[0])
        elif method in ("where", "until"):
            setattr(last, method, arguments[0])
        elif method in INNER:
            last.inner = INNER[method]
        elif method == "optional":
            last.optional = True
        else:
            last.least, last.most = (numbers or [1])[0], numbers[-1] if method == "times" else 99
    return steps, within or 99


def brute_force(text, word):
    steps, within = read(text)

    def fits(step, at, taken):
        letters, _, other = step.where.partition("<")
        before = [word[n] for each, n in taken if each.name == other]
        return word[at] in letters and before[-1:] != [word[at]]

    def has_enough(taken):
        return sum(each is taken[-1][0] for each, _ in taken) >= taken[-1][0].least

    def may_take(step, at, taken):
        if not fits(step, at, taken) or word[at] in step.until:
            return False
        if not taken:
            return True
        last, last_at = taken[-1]
        between = range(last_at + 1, at)
        contiguity = step.inner if step is last else step.entry
        return not (
            at - taken[0][1] >= within
            or (between and contiguity == "next")
            or (contiguity == "followed_by" and any(fits(step, n, taken) for n in between))
            or (step is last and any(word[n] in step.until for n in between))
            or any(letter in last.not_followed_by for letter in word[last_at + 1 : at + 1])
            or (has_enough(taken) and word[last_at + 1] in last.not_next)
        )

    def is_complete(taken):
        last, last_at = taken[-1]
        later, rest = steps[steps.index(last) + 1 :], word[last_at + 1 : taken[0][1] + within]
        if not has_enough(taken) or not all(step.optional for step in later):
            return False
        final = steps[-1]
        if last is not final and not (final.not_next or final.not_followed_by):
            return True
        if any(letter in last.not_followed_by for letter in rest):
            return False
        if rest[:1] and rest[0] in last.not_next:
            return False
        return bool(rest or not last.not_next or last.not_followed_by)

    def takers(taken):
        last = taken[-1][0] if taken else None
        if last and sum(each is last for each, _ in taken) < last.most:
            yield last
        if not last or has_enough(taken):
            for step in steps[steps.index(last) + 1 if last else 0 :]:
                yield step
                if not step.optional:
                    return

    def extend(taken):
        if taken and is_complete(taken):
            yield " ".join(f"{step.name}{at}" for step, at in taken)
        for step in takers(taken):
            for at in range(taken[-1][1] + 1 if taken else 0, len(word)):
                if may_take(step, at, taken):
                    yield from extend([*taken, (step, at)])

    return sorted(extend([]))


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(1, 40))]
)
def test_every_match_is_found_once(seed):
    rng, total = random.Random(seed), 0
    for _ in range(25):
        text = random_pattern(rng, skips=False).replace(", greedy", "")
        words = [random_word(rng) for _ in range(6)]
        events = sorted(events_of(words), key=lambda event: event[1] + rng.uniform(0, 3))
        keyed = timed(new_env(), events, 3).key_by(first_field)
        found = by_input(collect(outcomes(keyed, text)))
        for key, word in enumerate(words):
            assert found[key, "matches"] == brute_force(text, word), f"{text} on {word}"
            total += len(found[key, "matches"])
    assert total > 100

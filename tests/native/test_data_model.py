"""Each special method, overridden in each kind of class that compiles, acts alike on both tiers."""

import random
from itertools import product
from textwrap import indent

import pytest

from headrace.common import WatermarkStrategy
from headrace.datastream.connectors.base import Source
from support.data_model import PRELUDE, TRAITS
from support.differential import SAMPLED_RECORDS, Tally, differences
from support.generated_classes import COMPILED_KINDS, is_accepted, named, source
from support.tiers import sampled

# One function has all the uses of an override, and each record picks one. A use that does not
# compile takes only its own calls to the interpreter. The role says where `x` and `y` come from.
_ROLES = "record", "constant", "made in the call"
_FUNCTIONS = """
def K_used(use, i, x, y):
{branches}

def K_results(record):
    use, role, i, j, x, y = record
    try:
        if role == 1:
            yield from K_used(use, i, K_ONE, K_TWO)
        elif role == 2:
            yield from K_used(use, i, K_make(i), K_make(j))
        elif x is not None and y is not None:
            yield from K_used(use, i, x, y)
    except TypeError:
        yield "TypeError"
    except AttributeError:
        yield "AttributeError"
    except Exception:
        yield "Exception"

def K_records(cases):
    return [
        (use, role, i, j, *((None, None) if role else (K_make(i), K_make(j))))
        for use, role, (i, j) in cases
    ]

def K_key(record):
    return K_make(record[2])
"""
_PAIRS = [(0, 2), (1, 1), (2, 3), (3, 0)]
# The engine may call these of a key: to route it, to look it up, to copy it and to show it.
_OF_KEYS = """eq ne lt hash bool len iter getitem index int repr getattr getattribute new init
    deepcopy reduce reduce_ex getstate"""
_CLASSES_A_JOB = 12


def _calls(trait):
    """The first ones are the samples."""
    calls = list(product(range(len(trait.uses)), range(len(_ROLES)), _PAIRS))
    return calls[:SAMPLED_RECORDS] + calls


class _Records(Source):
    """Makes its records in the worker, so that they are not pickled on their way there."""

    emits_fresh_records = True

    def __init__(self, make, calls):
        self.make, self.calls = make, calls

    def read(self, split, position):
        yield self.make(self.calls[:SAMPLED_RECORDS]), None
        yield self.make(self.calls[SAMPLED_RECORDS:]), None


def _module(name, kind, trait):
    """None if Python refuses this override in this kind of class."""
    texts = (source(kind, [(trait.place, each)]) for each in trait.overrides)
    if not (text := next((each for each in texts if is_accepted(each, kind)), None)):
        return None
    branches = "\n".join(f"if use == {n}: yield ({use})" for n, use in enumerate(trait.uses))
    return named(text + _FUNCTIONS.format(branches=indent(branches, "    ")), name, kind)


def _is_tried_as_key(kind, trait):
    is_unfit = (kind, trait.name) == ("frozen dataclass", "__getstate__")  # for being copied
    return (
        COMPILED_KINDS[kind].can_be_key
        and trait.name.strip("_") in _OF_KEYS.split()
        and not is_unfit
    )


def _added(total, record):
    return total[0] + 1, *record[1:]


def _compare(cases, tally):
    """One job for these pairs of a kind's name and a trait. Returns those that Python accepts."""
    classes = {f"K{number}": each for number, each in enumerate(cases)}
    texts = {n: _module(n, COMPILED_KINDS[kind], trait) for n, (kind, trait) in classes.items()}
    classes = {name: each for name, each in classes.items() if texts[name]}

    def build(env, module, show):
        for name, (kind, trait) in classes.items():
            records = _Records(getattr(module, f"{name}_records"), _calls(trait))
            stream = env.from_source(records, WatermarkStrategy.no_watermarks(), name)
            show(stream.flat_map(getattr(module, f"{name}_results")), (name, False))
            if _is_tried_as_key(kind, trait):
                numbers = sampled(env, [(1, 0, n) for n in range(30)], SAMPLED_RECORDS)
                show(numbers.key_by(getattr(module, f"{name}_key")).reduce(_added), (name, True))

    text = "\n".join([PRELUDE, *filter(None, texts.values())])
    for page, number, expected, found in differences(text, build, tally):
        if page == "the job":
            tally.differences.append(f"{expected} but {found}")
            continue
        (kind, trait), what = classes[page[0]], "a key"
        if not page[1]:
            use, role, pair = _calls(trait)[number]
            what = f"{trait.uses[use]}, {_ROLES[role]}, for {pair}"
        tally.differences.append(f"{trait.name} of a {kind}: {what}: {expected}, natively {found}")
    return list(classes.values())


def walk(cases):
    tally, accepted = Tally(), []
    for start in range(0, len(cases), _CLASSES_A_JOB):
        accepted += _compare(cases[start : start + _CLASSES_A_JOB], tally)
    return tally, accepted


def _check(cases):
    tally, accepted = walk(cases)
    assert not tally.differences, "\n".join(tally.differences)
    assert not tally.failures
    assert len(accepted) > 0.8 * len(cases)
    assert tally.native > 0.1 * tally.cases, tally.refusals.most_common(5)


def test_some_overrides():
    cases = [(kind, trait) for kind in COMPILED_KINDS for trait in TRAITS.values()]
    _check(random.Random(1).sample(cases, 18))


@pytest.mark.parametrize(
    "is_rest",
    [
        pytest.param(False, marks=pytest.mark.thorough, id="two thirds"),
        pytest.param(True, marks=pytest.mark.exhaustive, id="the rest"),
    ],
)
@pytest.mark.parametrize("kind", COMPILED_KINDS)
def test_every_override(kind, is_rest):
    """The larger share has each override in six of the nine kinds."""
    numbered = enumerate(TRAITS.values(), start=list(COMPILED_KINDS).index(kind))
    _check([(kind, trait) for number, trait in numbered if (number % 3 == 0) == is_rest])

"""The public surface is the one in surface.yaml. support/surface.py has the rules."""

import pytest

from headrace.datastream import connectors
from headrace.datastream.connectors import kafka
from support import surface


@pytest.fixture(scope="module")
def present():
    return surface.describe()


def test_nothing_that_was_promised_has_gone_or_changed(present):
    problems = surface.breaks(surface.recorded(), present)
    assert not problems, "\n".join(["these would break users' programs:", *problems])


def test_all_that_is_public_is_recorded(present):
    old, new = surface.promises(surface.recorded()), surface.promises(present)
    news = [" > ".join(path) for path in new if old.get(path) != new[path]]
    advice = f"make these private, or promise them for good with `{surface.HOW_TO_RECORD}`:"
    assert not news, "\n".join([advice, *news])


def breaks(old, new):
    return surface.breaks({"definitions": old}, {"definitions": new})


@pytest.mark.parametrize(
    ("old", "new", "is_compatible"),
    [
        ("(a)", "(a, b=1, *, c=None)", True),
        ("(a)", "(a=None, *more, **named)", True),
        ("(*, a)", "(a)", True),
        ("abstract (a)", "(a)", True),
        ("(a)", "(b)", False),
        ("(a)", "(a, b)", False),
        ("(a)", "(*, a)", False),
        ("(a=1)", "(a)", False),
        ("(a=1)", "(a=2)", False),
        ("(a, b=1)", "(a, c=1, b=1)", False),
        ("(a, *more)", "(a, b=1, *more)", False),
        ("(**named)", "()", False),
        ("(a)", "abstract (a)", False),
        ("abstract (a)", "abstract (a, b=1)", False),
        ("static (a)", "(a)", False),
        ("()", "attribute", False),
        ("-1", "-2", False),
    ],
)
def test_a_member_may_change_only_so_that_every_use_still_works(old, new, is_compatible):
    found = breaks({"C": {"m": old}}, {"C": {"m": new}})
    assert found == ([] if is_compatible else [f"definitions > C > m was {old}, and is {new}"])


def test_a_class_is_judged_with_what_it_inherits():
    base, child = {"m": "(a)"}, {"(bases)": ["Base"], "()": ["n"]}
    old = {"Base": base, "Child": child}
    assert not breaks(old, {"Base": base | {"n": "()"}, "Child": {"(bases)": ["Base"]}})
    assert breaks(old, old | {"Child": child | {"m": "(b)", "o": "abstract (a)"}}) == [
        "definitions > Child > m was (a), and is (b)",
        "definitions > Child > o is new and abstract, so today's subclasses lack it",
    ]
    assert breaks(old, {"Child": {"m": "(a)", "n": "()"}}) == [
        "definitions > Base is gone",
        "definitions > Child > (bases) > Base is gone",
    ]


def test_the_package_of_connectors_gives_the_kafka_schema_that_works():
    assert connectors.KafkaRecordDeserializationSchema is kafka.KafkaRecordDeserializationSchema

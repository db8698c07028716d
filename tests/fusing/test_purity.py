import json
import os
import re

import pytest

from headrace._engine.operators.purity import is_self_contained

SEPARATORS = (",", ";")
NUMBER = re.compile(r"\d+")
SEEN = []


def parse(line):
    return [float(cell) for cell in line.split(SEPARATORS[0]) if NUMBER.match(cell)]


def remember(record):
    SEEN.append(record)


def remember_last(record):
    global LAST
    LAST = record


def keeper():
    last = None

    def keep(record):
        nonlocal last
        last = record

    return keep


class Mapper:
    def alone(self, line):
        return json.loads(line)

    def keeping(self, record):
        self.last = record

    def keeping_inside(self, records):
        return [self.keeping(record) for record in records]


@pytest.mark.parametrize("function", [parse, lambda line: parse(line)[0], Mapper().alone, int])
def test_a_function_with_nothing_mutable_in_reach_is_self_contained(function):
    assert is_self_contained(function)


@pytest.mark.parametrize(
    "function",
    [
        remember,
        remember_last,
        keeper(),
        lambda record: remember(record),
        lambda records: [remember(record) for record in records],
        lambda record, seen=[]: seen.append(record),
        lambda record: globals().update(last=record),
        lambda record: os.environ.update(record),
        Mapper().keeping,
        Mapper().keeping_inside,
        SEEN.append,
    ],
)
def test_a_function_that_could_keep_a_record_is_not(function):
    assert not is_self_contained(function)

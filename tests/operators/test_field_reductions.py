"""`sum`, `min`, `max`, `min_by` and `max_by` on each shape of record."""

from collections import namedtuple
from dataclasses import dataclass

import pytest

from headrace.common import Row
from headrace.errors import JobExecutionError
from support.jobs import collect, new_env

Named = namedtuple("Named", "site level")


@dataclass
class Reading:
    site: str
    level: int


SHAPES = [
    (lambda site, level: (site, level), 1),
    (lambda site, level: [site, level], -1),
    (lambda site, level: {"site": site, "level": level}, "level"),
    (lambda site, level: Row(site=site, level=level), "level"),
    (Named, "level"),
    (Reading, "level"),
]
LEVELS = [("a", 2), ("b", 1), ("c", 3), ("d", 1), ("e", 3)]
FINALS = {
    "sum": ("a", 10),
    "min": ("a", 1),
    "max": ("a", 3),
    "min_by": ("b", 1),
    "max_by": ("c", 3),
}


def one_key(records):
    return new_env().from_collection(records).key_by(lambda _: 0)


@pytest.mark.parametrize(("shape", "field"), SHAPES)
def test_a_field_is_reduced_and_the_record_keeps_its_shape(shape, field):
    keyed = one_key([shape(*each) for each in LEVELS])
    for method, final in FINALS.items():
        result = collect(getattr(keyed, method)(field))[-1]
        assert (type(result), result) == (type(shape(*final)), shape(*final))


@pytest.mark.parametrize("method", ["sum", "max_by"])
@pytest.mark.parametrize("record", [("a", 1), Named("a", 1), Reading("a", 1)])
def test_a_missing_field_is_named(method, record):
    with pytest.raises(JobExecutionError, match="has no field 'depth'"):
        collect(getattr(one_key([record, record]), method)("depth"))

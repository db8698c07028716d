"""A user's source can do all that a bundled one does."""

import re
from pathlib import Path

import headrace
from headrace.common import Types, WatermarkStrategy
from headrace.datastream.connectors.base import Source, numbered
from support.native_input import packed_input
from support.tiers import on_both_tiers, wholly_native


class Blocks(Source):
    emits_fresh_records = True
    parsers = None

    def __init__(self, numbers):
        self.blocks = [numbers[at : at + 100] for at in range(0, len(numbers), 100)]

    def get_produced_type(self):
        return Types.STRING()

    def use_parsers(self, parsers):
        self.parsers = parsers

    def read(self, split, position):
        for index in range(position or 0, len(self.blocks)):
            data = "".join(f"{each}\n" for each in self.blocks[index]).encode()
            records = (self.parsers and self.parsers.lines(data)) or data.decode().splitlines()
            yield numbered(records, range(100 * index + 1, 100 * index + 101)), index + 1

    def describe_origin(self, split, number):
        return f"reading {number} of the gauge"


def doubled(numbers):
    no_time = WatermarkStrategy.no_watermarks()
    return lambda env: env.from_source(Blocks(numbers), no_time, "gauge").map(lambda n: 2 * int(n))


def test_a_users_source_is_parsed_natively():
    with packed_input() as sizes:
        run = wholly_native(doubled([*range(1000)]))
    assert len(run.records) == 1000
    assert run.verdicts[0].endswith("is parsed natively")
    assert sum(sizes) >= 800


def test_a_users_source_says_where_a_record_came_from():
    run = on_both_tiers(doubled([*range(749), "dry", *range(250)]))
    assert "reading 750 of the gauge" in run.error


def test_the_engine_uses_no_private_member_of_a_source():
    assert [name for name in vars(Source) if re.match("_[a-z]", name)] == ["_abc_impl"]
    files = (Path(headrace.__file__).parent / "_engine").rglob("*.py")
    assert [file.name for file in files if re.search(r"\bsource\._[a-z]", file.read_text())] == []

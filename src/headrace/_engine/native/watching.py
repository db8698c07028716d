"""Samples of the keys in native stages, for those who watch the job."""

import random
from contextlib import suppress

from headrace._engine.native.rows import Rows
from headrace._engine.operators.chain import Link

_CHANCE = random.Random(0)
"""A fixed stride would fall in step with patterns in the input."""
_SAMPLED_ROWS = 16
_CALLS_PER_ROW = 40
"""What it takes to make an object of one row, in calls of a probe."""


def sample_keys(link: Link, rows: Rows, input_index: int, may_select: bool) -> None:
    """`may_select` says whether the key selector may be called once more, since it is pure."""
    selector = link.key_selectors.get(input_index) if may_select else None
    for index in _CHANCE.sample(range(rows.size), min(rows.size, _SAMPLED_ROWS)):
        link.probe.sampler.calls += _CALLS_PER_ROW
        row = rows.unpacked(index, index + 1)
        if row.keys:
            link.probe.note_key(row.keys[0])
        elif selector:
            with suppress(Exception):  # the real call follows, and fails in its place
                link.probe.note_key(selector.get_key(row.values[0]))


def show_first_record(link: Link, rows: Rows, input_index: int) -> None:
    """A stage may be compiled before its first record, which must still fit the saved state."""
    row = rows.unpacked(0, 1)
    try:
        key = row.keys[0] if row.keys else link.key_selectors[input_index].get_key(row.values[0])
    except Exception:  # the real call follows, and fails in its place
        return
    link.watch.see(key, row.values[0])

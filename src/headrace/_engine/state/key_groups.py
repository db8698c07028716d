"""From a key to the subtask that owns it. All of this is part of the checkpoint format.

A key hashes to one of `SLOTS` slots, by the rules of `keys.py`. A slot lies in a key group, and
each subtask owns a range of key groups.
"""

from functools import cache

from headrace._engine.state.keys import SLOTS, checked_key, routing_slot, slot_of, slots_of

__all__ = [
    "DEFAULT_KEY_GROUPS",
    "MAX_KEY_GROUPS",
    "SLOTS",
    "checked_key",
    "groups_by_slot",
    "groups_of",
    "owner_of",
    "routing_slot",
    "slot_of",
    "slots_of",
]

DEFAULT_KEY_GROUPS = 128
MAX_KEY_GROUPS = 32768

_STRIDE = 20240  # SLOTS over the golden ratio: neighbouring slots land far apart


@cache
def groups_by_slot(key_groups: int) -> list[int]:
    return [slot * _STRIDE % SLOTS * key_groups // SLOTS for slot in range(SLOTS)]


def owner_of(group: int, parallelism: int, key_groups: int) -> int:
    return group * parallelism // key_groups


def groups_of(subtask: int, parallelism: int, key_groups: int) -> range:
    first, end = (-(-n * key_groups // parallelism) for n in (subtask, subtask + 1))
    return range(first, end)

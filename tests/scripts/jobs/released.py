"""Classes whose copies the first release made differently: without slots, nesting or aliases.

That release wrote `../format_3/BACKEND` with `save BACKEND`. A released fixture is never written
again. `read BACKEND PARALLELISM CHECKPOINT` checks that all of it is still there.
"""

import enum
import sys
from dataclasses import dataclass

from keeping import read, save


class Outer:
    @dataclass(frozen=True)
    class Inner:
        depth: int


class Tag:
    __slots__ = ("text",)

    def __init__(self, text):
        self.text = text

    def __eq__(self, other):
        return self.text == other.text

    def __hash__(self):
        return hash(self.text)


@dataclass(slots=True)
class Basket:
    items: list


class Access(enum.Flag):
    NONE = 0
    READ = 1
    WRITE = 2
    RUN = 4
    EDIT = READ | WRITE
    ALL = READ | WRITE | RUN


action, backend, *rest = sys.argv[1:]
# A flag's class counts as changed, after which RocksDB's keys would all be encoded anew.
keys = [*map(Outer.Inner, range(8))] + ([*map(Access, range(8))] if backend == "hashmap" else [])
records = [(key, Tag(str(n)), Basket([n, Tag("a")])) for n, key in enumerate(keys)]
if action == "save":
    print(save(records, 2, backend))
else:
    found = read(records, int(rest[0]), backend, rest[1])
    assert found == {key: value for key, _, value in records}, found
    print(len(found), "keys agree")

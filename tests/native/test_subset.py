"""Each thing that `docs/native-subset.md` lists compiles, and no call of it takes a side exit."""

import bisect
import dataclasses
import functools
import json
import math
import operator
import re
import statistics
import zlib
from collections import namedtuple
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from enum import Enum
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo

import pytest

from headrace.common import Row
from support.tiers import after_sampling

Input = namedtuple("Input", "n x text maybe numbers fields")
RECORDS = [
    Input(
        n - 9,
        n / 8 + 1,
        f" {n},Zoë 😀,b{n % 3} ",
        n if n % 2 else None,
        [3, n, 1, 7][: 1 + n % 4],
        {"a": n, **({"b": "x"} if n % 3 else {})},
    )
    for n in range(24)
]
Three = namedtuple("Three", "first second third")
LIMITS, NAMES = [0, 5, 10], {1: "one", 2: "two"}


class Size(Enum):
    SMALL = 0
    LARGE = 1


@dataclasses.dataclass(slots=True)
class Box:
    width: float
    label: str = ""

    def __post_init__(self):
        self.label = self.label or "box"

    @staticmethod
    def unit():
        return Box(1.0)


class Base:
    def __init__(self, n):
        self.n = n

    def size(self):
        return self.n


class Derived(Base):
    def __init__(self, n, more):
        super().__init__(n)
        self.more = more

    def size(self):
        return super().size() + self.more


def scaled(number, by=2, *more, offset=None, **named):
    return number * by + (0 if offset is None else offset) + len(more) + len(named)


def pairs(numbers):
    for index in range(1, len(numbers)):
        yield numbers[index - 1], numbers[index]


def branches(r):
    if r.n < 0:
        size = "negative"
    elif r.maybe is None or not 2 < r.maybe <= 15:
        size = None
    else:
        size = r.x
    return size


def loops(r):
    total, rest = 0, abs(r.n)
    while rest:
        rest, digit = divmod(rest, 3)
        if digit == 1:
            continue
        total += digit
    for number in r.numbers:
        if number > 20:
            break
        last = number
    else:
        total = -total
    return total, last


def set_on_some_paths(r):
    if r.n > 0:
        label = str(r.n)
    return label if r.n > 5 else ""


def unpacking(r):
    first, *middle, last = r.text.split(",")
    (a, b), c = (r.n, r.x), middle
    return first, last, a, b, c


def catching(r):
    steps = []
    try:
        steps.append(100 // r.n + r.numbers[2] + len(r.fields["b"]))
    except ZeroDivisionError:
        return None
    except LookupError:
        steps.append(-1)
    else:
        steps.append(int(r.text.split(",")[0]))
    finally:
        steps.append(0)
    return steps


def matching(r):
    match r.numbers, r.fields:
        case [only], _:
            return only
        case [3, 1 | 2 as second, *_], {"b": str(text)}:
            return text * second
        case _, {"a": a} if a > 9:
            return -a
    return None


def inner_functions(r):
    total = 0

    def add(number):
        nonlocal total
        total += number * r.n

    for number in r.numbers:
        add(number)
    return total


def changing_lists(r):
    items = [*r.numbers, 4]
    items.append(r.n)
    items.extend(range(2))
    items.insert(1, 8)
    items.remove(4)
    items[0] += items.pop(2) + items.pop()
    items.sort(reverse=True)
    return items, items.index(8), items.count(1), [0] * len(items)


def changing_dicts(r):
    fields = {"n": r.n, **r.fields}
    fields.setdefault("b", "none")
    fields.update(c=r.x)
    del fields["a"]
    return fields, fields.pop("n"), list(fields.items()), "n" in {"n": 1}


def changing_objects(r):
    box, row = Box(r.x), Row(n=r.n, text="")
    box.width *= 2
    row["text"] = box.label
    return box, row


EXAMPLES = {
    "values": lambda r: (r.n, r.x, r.n > 0, None, r.maybe, r.text, r.text.encode(), r.numbers),
    "named tuples": lambda r: Three(r.n, third=r.x, second=r.text)._replace(first=0)._asdict(),
    "spreading": lambda r: (Three(*r.text.split(",")), Three._make(r.text.split(",")).second),
    "dataclasses": lambda r: (dataclasses.replace(Box(r.x), label=r.text), Box.unit().width),
    "classes": lambda r: Derived(r.n, 2).size(),
    "rows": lambda r: (Row(r.n, r.x)[1], Row(n=r.n).n, Row(a=r.text).as_dict()),
    "enums": lambda r: (Size(r.n % 2), Size.LARGE.name, Size["SMALL"] is Size(r.n % 2)),
    "dicts": lambda r: (r.fields.get("b"), "b" in r.fields, len(r.fields), r.fields | {"c": 1}),
    "any keys": lambda r: ({n: n * r.x for n in r.numbers}, list(dict.fromkeys(r.text))),
    "sets": lambda r: (sorted(set(r.numbers) - {1}), len({r.n, 3} | {4}), 7 in set(r.numbers)),
    "constants": lambda r: (NAMES.get(r.n), LIMITS[r.n % 3], r.n in LIMITS, math.pi),
    "helpers": lambda r: (scaled(r.n), scaled(r.x, 3, 4, offset=1, z=0), list(pairs(r.numbers))),
    "partials": lambda r: (TRIPLED(r.n), SECOND(r), functools.reduce(operator.mul, r.numbers)),
    "comprehensions": lambda r: [a * b for a in r.numbers if a > 1 for b in (1, r.n)],
    "slices": lambda r: (r.text[1:-2], r.text[r.n :], r.text[::-1], r.numbers[1:], r[:2]),
    "f-strings": lambda r: f"{r.n:03d} {r.x:.2f} {r.x} {r.text!r:>20} {r.maybe} {r.n=}",
    "other formats": lambda r: "{} {a:.1f}".format(r.n, a=r.x) + "%s %d" % (r.x, r.n),  # noqa: UP031, UP032
    "in": lambda r: ("ë" in r.text, r.n in (1, 2), r.n not in r.numbers, r.n in range(len(r.text))),
    "integers": lambda r: (r.n // 4, r.n % -4, r.n**2, r.n / 3, -r.n << 2, r.n >> 1, ~r.n & 6 ^ 1),
    "floats": lambda r: (r.x // -0.3, r.x % 0.7, r.x**-1.5, r.n * r.x, r.x.is_integer()),
    "conversions": lambda r: (int(r.x), int(str(r.n)), float(str(r.x)), bool(r.maybe), repr(r)),
    "bytes": lambda r: (str(bytes(r.text, "utf-8"), "utf-8"), zlib.crc32(r.text.encode()[1:])),
    "extremes": lambda r: (min(r.n, r.x), max(r.numbers), min(r.numbers[1:], key=abs, default=0)),
    "rounding": lambda r: (abs(r.n), round(r.x), round(r.x, 2), round(r.n, -1), sum(r.numbers)),
    "iterators": lambda r: [
        *enumerate(reversed(r.numbers)),
        *zip(map(abs, r.numbers), filter(None, sorted(r.numbers)), strict=False),
        (any(n > 5 for n in r.numbers), all(r.numbers)),
    ],
    "types": lambda r: (isinstance(r.maybe, int | str), type(r.x) is float, getattr(r, "z", 0)),
    "math": lambda r: (math.sqrt(r.x), math.log(r.x, 2), math.floor(r.x), math.hypot(r.n, r.x)),
    "statistics": lambda r: (statistics.mean(r.numbers), statistics.median(r.numbers)),
    "bisect": lambda r: (bisect.bisect(LIMITS, r.x), bisect.bisect_left(LIMITS, r.n)),
    "splitting": lambda r: (r.text.split(), r.text.rsplit(",", 1), r.text.partition("😀")),
    "trimming": lambda r: (r.text.strip(), r.text.lstrip(" 1"), r.text.removesuffix("b1 ")),
    "case": lambda r: (r.text.lower(), r.text.upper(), r.text.title(), r.text[1].isdigit()),
    "searching": lambda r: (r.text.find("b"), r.text.count(","), r.text.startswith((" 1", " 2"))),
    "joining": lambda r: ("-".join(map(str, r.numbers)).zfill(9), r.text.replace(",", ";")),
    "patterns": lambda r: (re.search(r"b(\d)", r.text)[1], re.findall(r"\w+", r.text)),
    "json": lambda r: json.loads(f'{{\n "n": {r.n},\n "all": {r.numbers}\n}}')["all"][-1],
    "json out": lambda r: json.dumps(r.fields, sort_keys=True),
    "iso": lambda r: datetime.fromisoformat(f"2025-03-{r.n + 10:02}T10:00:00.5+01:00").timestamp(),
    "moments": lambda r: (datetime.fromtimestamp(r.x, UTC) + timedelta(hours=r.n)).isoformat(),
    "dates": lambda r: (date(2025, 1, 20) + timedelta(r.n)).strftime("%A"),
    "decimals": lambda r: (Decimal(f"{r.n}.05") / 7).quantize(Decimal("0.01"), ROUND_HALF_UP),
    "sums of decimals": lambda r: f"{sum(Decimal(n) / 4 for n in r.numbers):>9,.1f}",
    "zones": lambda r: datetime.fromtimestamp(r.n * 10**7, ZoneInfo("Asia/Kolkata")),
    "urls": lambda r: (urlsplit(f"http://a/{r.n}?b").path, unquote(f"%20{r.n}")),
}
TRIPLED, SECOND = functools.partial(scaled, by=3), operator.itemgetter(1)
STATEMENTS = [branches, loops, set_on_some_paths, unpacking, catching, matching, inner_functions]
STATEMENTS += [changing_lists, changing_dicts, changing_objects]
EXAMPLES |= {each.__name__: each for each in STATEMENTS}


@pytest.mark.parametrize("function", EXAMPLES.values(), ids=EXAMPLES)
def test_compiles(function):
    run = after_sampling(RECORDS, lambda stream: stream.map(function), count=6)
    assert run.error is None
    assert run.native_calls == len(RECORDS) - 6, (run.verdicts[1:2], run.side_exits[:1])

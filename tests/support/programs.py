"""A seeded generator of functions in the native subset, and of records for them.

A form is Python in which `<kind>` stands for an expression of that kind. The kinds only make most
calls succeed: now and then an expression of a wrong kind is put in.
"""

import re
from textwrap import indent

from support import awkward

PRELUDE = r"""
import bisect, contextlib, copy, dataclasses, decimal, enum, fractions, functools, hashlib, heapq
import itertools, json, logging, math, operator, random, re, statistics, types, urllib.parse, zlib
from collections import Counter, defaultdict, deque, namedtuple
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo
from headrace.common import Row, Types
from headrace.datastream import AggregateFunction, KeyedProcessFunction
from headrace.datastream import state as states

ANY = Types.PICKLED_BYTE_ARRAY()
LIMIT, RATE, NAME = 17, 0.07, "né"
CODES, PRIMES, STOP = {"a": 1, "ab": 2, "": 3}, [2, 3, 5, 7], {"the", "a", "é"}
MANY = [{"n": n, "name": str(n)} for n in range(70)]
CENT, LISBON = Decimal("0.01"), ZoneInfo("Europe/Lisbon")
SQUARES = {n: n * n for n in range(100)}
PAIR = re.compile(r"(?P<left>\w+)[ ,=]+(\d+)?(.*)")
Pair = namedtuple("Pair", "name count")

class Level(enum.Enum):
    LOW = 1
    HIGH = 2

@dataclasses.dataclass
class Item:
    count: int
    price: float = 1.5
    tags: list = dataclasses.field(default_factory=list)

    @property
    def total(self):
        return +self.count * +self.price

    def bump(self, by=1):
        self.count += by
        return self.count

@dataclasses.dataclass(frozen=True)
class Near:
    number: float

    def __lt__(self, other):
        return self.number + 2 < other.number

class Mean(AggregateFunction):
    def create_accumulator(self):
        return [0, 0.0]
    def add(self, value, totals):
        totals[0] += 1
        totals[1] += value
        return totals
    def get_result(self, totals):
        return totals[1] / totals[0]
    def merge(self, a, b):
        return [a[0] + b[0], a[1] + b[1]]

def shown(value):
    return sorted(value) if isinstance(value, set) else value

def stamped(numbers):
    with contextlib.nullcontext():
        if len(numbers) % 3 == 1:
            numbers.append(len(numbers))
        return len(numbers)

def clamp(value, low=0, *, high=LIMIT):
    if value < low:
        return low
    return high if value > high else value

def positive(number):
    if number <= 0:
        raise ValueError(f"{number} is too small")
    return number

def evens(numbers):
    for number in numbers:
        if number % 2 == 0:
            yield number

def drained(numbers):
    while numbers:
        yield numbers.pop()

def pushed(numbers, number):
    numbers.append(number)
    return len(numbers)
"""
FIELDS = "key, i, j, x, y, s, t, raw, flag, maybe, some, ns, ws, fs, d, numeral, iso, doc"

# Those of one kind are divided by " ¦ " or by lines. The first line has the simplest.
# A sign before a factor refuses text or a list, which a huge integer would repeat.
_FORMS = {
    "int": r"""
i ¦ j ¦ i ¦ j ¦ 0 ¦ 1 ¦ 2 ¦ -3 ¦ 10 ¦ LIMIT ¦ d["n"] ¦ len(s)
<int> + <int> ¦ <int> - <int> ¦ +<int> * +<int> ¦ <int> // <int> ¦ <int> % <int> ¦ -<int> ¦ ~<int>
<int> & <int> ¦ <int> | <int> ¦ <int> ^ <int> ¦ <int> << <small> ¦ <int> >> <small> ¦ <int> // 7
i ** <small> ¦ j << (i % 70) ¦ i >> (j % 70) ¦ <int> % -4 ¦ <bool> + <bool> ¦ <int> + 2**62
abs(<int>) ¦ int(<float>) ¦ int(numeral) ¦ int(<bool>) ¦ int(<str>, 16) ¦ round(<float>)
round(<int>, <small>) ¦ min(<int>, <int>) ¦ max(<int>, <int>, <int>) ¦ max(<ints>, default=<int>)
min(<ints>) ¦ sum(<ints>) ¦ sum(<bool> for <int:> in <ints>) ¦ divmod(<int>, <int>)[<small> % 2]
len(<str>) ¦ len(<ints>) ¦ len(<strs>) ¦ len(<dict>) ¦ len(<bytes>) ¦ len(<set>) ¦ len(<counts>)
<ints>[<small>] ¦ <ints>[-1] ¦ <bytes>[<small>] ¦ <ints>.count(<int>)
bisect.bisect(PRIMES, <number>)
functools.reduce(operator.sub, <ints>) ¦ <ints>.index(<int>)
<str>.find(<str>) ¦ <str>.rfind(<str>) ¦ <str>.index(<str>) ¦ <str>.count(<str>) ¦ ord(<str>[:1])
<str>.find(<str>, <small>) ¦ math.floor(<float>) ¦ math.ceil(<float>) ¦ math.gcd(<int>, <int>)
zlib.crc32(<bytes>) ¦ clamp(<int>) ¦ clamp(<int>, high=<int>) ¦ positive(<int>) ¦ <maybe> or <int>
CODES.get(<str>, <int>) ¦ CODES[<str>] ¦ SQUARES.get(<int>, -1) ¦ PRIMES[<small>] ¦ <dict>["n"]
<dict>.get("extra", <int>) ¦ <dict>["extra"] ¦ <item>.count ¦ <item>.bump(<int>) ¦ <pair>[1]
<row>.count ¦ <row>["count"] ¦ <row>[1] ¦ pushed(<ints>, <int>) ¦ <ints>.pop() ¦ <json>["id"]
<moment>.year ¦ <moment>.month ¦ <moment>.day ¦ <moment>.hour ¦ <moment>.weekday() ¦ <span>.days
<span>.seconds ¦ next(evens(<ints>), <int>) ¦ (lambda a, b=<int>: a - b)(<int>) ¦ <level>.value
<counts>.get(<str>, 0) ¦ <counts>[<str>] ¦ sum(<counts>.values()) ¦ <floats>.count(<float>)
int(<money>) ¦ round(<money>) ¦ len(<groups>) ¦ len(<groups>.get(<str>, ()))
Counter(<ints>).total()
len(<queue>) ¦ <queue>[<small>] ¦ <rows>[<small>]["n"] ¦ bisect.bisect_left(<ints>, <int>)
sum(set(<ints>)) ¦ max(set(<ints>), default=0) ¦ <moment>.isoweekday()
len({<money>, <money>, <int>}) ¦ int(<str>, 36) ¦ <str>.index(<str>, <small>) ¦ len(tuple(<ints>))
<moment>.isocalendar().week ¦ len([k for k, _ in itertools.groupby(<ints>)])
PAIR.search(<str>).end()
""",
    "small": r"""
0 ¦ 1 ¦ 2 ¦ -1 ¦ -2 ¦ 3 ¦ (i % 7 - 2) ¦ (j % 5 - 1)
<int> % 9 - 3
""",
    "float": r"""
x ¦ y ¦ x ¦ y ¦ 0.0 ¦ -0.0 ¦ 0.1 ¦ 2.5 ¦ 1e300 ¦ RATE
<float> + <number> ¦ <number> - <float> ¦ +<float> * +<number> ¦ <number> / <number> ¦ -<float>
<float> // <number> ¦ <number> % <float> ¦ <float> ** <small> ¦ abs(<float>) ** 0.5 ¦ abs(<float>)
float(<int>) ¦ float(numeral) ¦ round(<float>, 2) ¦ round(<float>, 0) ¦ round(<float>, <small>)
min(<float>, <float>) ¦ max(<float>, <number>) ¦ sum(<floats>) ¦ max(<floats>) ¦ <floats>[<small>]
math.sqrt(<number>) ¦ math.log(<number>) ¦ math.log(<number>, <number>) ¦ math.exp(<number>)
math.sin(<number>) ¦ math.atan2(<number>, <number>) ¦ math.pow(<number>, <number>) ¦ math.pi * x
math.fmod(<number>, <number>) ¦ math.copysign(<number>, <number>) ¦ math.hypot(<number>, <number>)
math.radians(<number>) ¦ math.log10(<number>) ¦ math.fsum(<floats>) ¦ <item>.total ¦ clamp(<float>)
<moment>.timestamp() ¦ <span>.total_seconds() ¦ <json>.get("price", 0.0) ¦ sum(<floats>, <number>)
float(<money>) ¦ statistics.mean(<floats>) ¦ statistics.stdev(<ints>) ¦ statistics.median(<floats>)
""",
    "money": r"""
Decimal(i) ¦ CENT ¦ Decimal("-2.50") ¦ Decimal(str(x)) ¦ (j * CENT)
<money> + <money> ¦ <money> - <int> ¦ <money> * <money> ¦ <money> / <money> ¦ <int> / <money>
<money> // <money> ¦ <money> % <money> ¦ -<money> ¦ abs(<money>) ¦ Decimal(numeral) ¦ <money> ** 2
<money>.quantize(CENT) ¦ <money>.quantize(<money>, decimal.ROUND_HALF_UP) ¦ round(<money>, <small>)
<money>.normalize() ¦ max(<money>, <money>) ¦ sum(n * CENT for n in <ints>) ¦ <money> or CENT
""",
    "number": "\n<int> ¦ <float>\n<int> ¦ <float> ¦ <float> ¦ <bool>",
    "bool": r"""
flag ¦ flag ¦ True ¦ (i < j) ¦ (x > y) ¦ (s == t) ¦ (maybe is None)
<number> < <number> ¦ <number> <= <number> ¦ <number> == <number> ¦ <int> != <int> ¦ not <any>
<int> <= <number> < <int> ¦ <str> < <str> ¦ <str> >= <str> ¦ <str> == <str> ¦ <any> == <any>
<any> != <any> ¦ <str> in <str> ¦ <int> in <ints> ¦ <str> not in <strs> ¦ <str> in STOP
<any> in (1, "a", None) ¦ <int> in {1, 2, 3} ¦ <any> in <dict> ¦ <any> in CODES ¦ <str> in <set>
<float> in <floats> ¦ <int> in range(<small>, <small> + 9) ¦ <str> in <counts> ¦ bool(<any>)
<bool> and <bool> ¦ <bool> or <bool> ¦ <bool> & <bool> ¦ <bool> ^ <bool> ¦ <maybe> is not None
<str>.startswith(<str>) ¦ <str>.endswith((<str>, "b")) ¦ <str>.isdigit() ¦ <str>.isalpha()
<str>.isspace() ¦ <str>.isalnum() ¦ <str>.isupper() ¦ <str>.isascii() ¦ <bytes> < <bytes>
isinstance(<any>, int) ¦ isinstance(<any>, (str, float)) ¦ type(<any>) is str ¦ <any> is True
any(<bool> for <int:> in <ints>) ¦ all(<bool> for <str:> in <strs>) ¦ <level> is Level.LOW
(<number>, <str>) < (<number>, <str>) ¦ <ints> == <ints> ¦ <ints> < <ints> ¦ <pair> == <pair>
<floats> == <floats> ¦ <floats> <= <floats> ¦ <item> == <item> ¦ <dict> == <dict> ¦ <row> == <row>
math.isnan(<float>) ¦ math.isinf(<float>) ¦ <moment> < <moment> ¦ <span> > <span> ¦ "ok" in <json>
re.search(r"^\d+$|b+?c", <str>) is not None ¦ <counts> == <counts>
<money> < <number> ¦ <money> == <money> ¦ <set>.issubset(<strs>) ¦ <set>.isdisjoint(<set>)
<number> in set(<ints>) ¦ <number> in {<float>, <float>} ¦ <set> == <set> ¦ <any> in <groups>
""",
    "str": r"""
s ¦ t ¦ s ¦ t ¦ numeral ¦ "" ¦ "a" ¦ "," ¦ " " ¦ "ab" ¦ "é" ¦ NAME ¦ d["name"]
<str> + <str> ¦ t * <small> ¦ <str>[<small>] ¦ <str>[<small>:] ¦ <str>[:<int>] ¦ <str>[::-1]
<str>[<int>:<int>] ¦ <str>.lower() ¦ <str>.upper() ¦ <str>.title() ¦ <str>.strip() ¦ <str>.lstrip()
<str>.rstrip() ¦ <str>.strip("a, ") ¦ <str>.rstrip(<str>) ¦ <str>.replace(<str>, "é-")
<str>.replace("a", "", <small>) ¦ <str>.removeprefix(<str>) ¦ <str>.removesuffix(<str>)
<str>.zfill(5) ¦ <str>.ljust(<small>, "*") ¦ <str>.partition(<str>)[<small> % 3] ¦ str(<any>)
<str>.rpartition(" ")[2] ¦ ", ".join(<strs>) ¦ t.join(<strs>[:3]) ¦ "".join(map(str, <ints>))
<strs>[<small>] ¦ str(<int>) ¦ str(<float>) ¦ repr(<any>) ¦ <bytes>.decode() ¦ chr(<int> % 70000)
"{}:{}".format(<any>, <str>) ¦ "{0:>6}|{n:.1f}".format(<str>, n=<number>) ¦ "%s" % (<any>,)
"%d %s %.2f%%" % (<int>, <any>, <number>) ¦ "%05d" % <int> ¦ "%5s" % <str> ¦ "at %s" % <moment>
(lambda a, b: f"{a}-{b!r}")(<any>, <any>) ¦ (lambda a: f"{a:.2f} {a:.0f} {a:.1%}")(<number>)
(lambda a: f"{a:03d} {a:,} {a:x}")(<int>) ¦ (lambda a, n: f"{a:.{n % 20}f}")(<float>, <int>)
format(<float>, ".15f") ¦ format(<number>, "8.3e") ¦ min(<str>, <str>) ¦ <str> or <str>
max(<strs>, key=len, default="") ¦ <dict>["name"] ¦ <pair>[0] ¦ <row>.name ¦ <level>.name
<json>["user"]["name"] ¦ json.dumps(<dict>) ¦ <moment>.isoformat() ¦ <moment>.strftime("%H:%M")
re.sub(r"\d+", "#", <str>) ¦ PAIR.search(<str>)["left"] ¦ max(<counts>, default="")
str(<money>) ¦ format(<money>, ">9,.2f") ¦ format(<int>, "*^+9_d")
"%-4s|%+.1e" % (<any>, <number>) ¦ <str>.center(<small>) ¦ <str>.capitalize() ¦ <str>.casefold()
"|".join(re.findall(r"\b(?:\w,?)+", <str>)) ¦ re.sub(r"(a)(b)?", r"\2\1", <str>) ¦ <bytes>.hex()
hashlib.sha1(<bytes>).hexdigest() ¦ urllib.parse.unquote_plus(<str>) ¦ <str>.rsplit("a", 1)[0]
json.dumps(<any>, default=str) ¦ json.dumps(<counts>, sort_keys=True, indent=1) ¦ str(<moment>)
json.dumps(<groups>, ensure_ascii=False) ¦ <moment>.strftime("%a %d %b %y %z") ¦ min(<set>)
""",
    "bytes": r"""
raw ¦ raw ¦ b"a" ¦ b""
<str>.encode() ¦ <bytes> + <bytes> ¦ <bytes>[<small>:<small>] ¦ <bytes>.strip() ¦ <bytes>.upper()
<bytes>.replace(b"a", b"\xff") ¦ <bytes>.split(b",")[0] ¦ <bytes>.partition(<bytes>)[2]
""",
    "maybe": r"""
maybe ¦ maybe ¦ None
<int> if <bool> else None ¦ <dict>.get("extra") ¦ CODES.get(<str>) ¦ <json>["user"]["age"]
""",
    "ints": r"""
ns ¦ ns ¦ [] ¦ [i, j] ¦ [1, 2, 3]
[<int>] ¦ [<int>, <int>, <int>] ¦ <ints> + <ints> ¦ <ints>[<small>:] ¦ <ints>[:<small>]
<ints>[::-1] ¦ list(<ints>) ¦ [*<ints>, <int>] ¦ sorted(<ints>) ¦ list(reversed(<ints>))
sorted(<ints>, key=lambda n: n % 3, reverse=<bool>) ¦ list(range(<small>)) ¦ list(evens(<ints>))
list(range(<small>, <small>, <small>)) ¦ [<int> for <int:> in <ints>] ¦ [<int>] * 2 ¦ PRIMES[1:]
[<int> for <int:> in <ints> if <bool>] ¦ [<int> for <str:> in <strs>] ¦ list(<bytes>[:5])
[+a * +b for a, b in zip(<ints>, <ints>)] ¦ [a + b for a, b in enumerate(<ints>, <int>)]
[a - b for a, b in zip(drained(<ints>), <ints>)] ¦ [a for a, _ in zip(<ints>, drained(<ints>))]
[a + b for a in <ints>[:3] for b in <ints>[:2]] ¦ list(filter(None, <ints>)) ¦ [<int>] * <small>
list(map(len, <strs>)) ¦ list(<counts>.values())
list(<queue>) ¦ [each["n"] for each in <rows>] ¦ [each["n"] for each in MANY if each["n"] < i]
[each.number for each in sorted(map(Near, <ints>))] ¦ list(itertools.chain(<ints>, <queue>))
[b - a for a, b in itertools.pairwise(<ints>)] ¦ [m.end() for m in re.finditer("a", <str>)]
heapq.nlargest(<small>, <ints>) ¦ heapq.nsmallest(2, <ints>, key=abs)
list({n % 20 for n in <ints>})
sorted(set(<ints>), key=lambda n: n // 2) ¦ list(<groups>.get(<str>, []))
""",
    "floats": r"""
fs ¦ fs ¦ [x, y]
[<float> for <int:> in <ints>] ¦ <floats> + [<float>] ¦ sorted(<floats>) ¦ <floats>[<small>:]
""",
    "strs": r"""
ws ¦ ws ¦ [s, t] ¦ s.split()
<str>.split() ¦ <str>.split(",") ¦ <str>.split(<str>) ¦ <str>.split(None, <small>) ¦ list(<str>[:4])
<str>.split(" ", <small>) ¦ <str>.rsplit(",", 1) ¦ <str>.splitlines() ¦ <strs>[<small>:<small>]
<str>.split("," if <bool> else " ") ¦ [<str> for <str:> in <strs> if <bool>] ¦ sorted(<strs>)
list(dict.fromkeys(<strs>))
list(<dict>) ¦ <json>["tags"] ¦ re.findall(r"\w+", <str>) ¦ sorted(<set>) ¦ list(<counts>)
sorted(<strs>, key=lambda w: (-len(w), w), reverse=<bool>) ¦ sorted(<set>, key=len)
list(set(<strs>))
""",
    "dict": r"""
d ¦ d ¦ {"n": i, "name": s}
{"n": <int>, "name": <str>} ¦ {"name": <str>, "n": <int>, "extra": <int>} ¦ dict(<dict>)
{**<dict>, "extra": <int>} ¦ <dict> | {"n": <int>} ¦ dict(n=<int>, name=<str>) ¦ <dict>.copy()
{k: v for k, v in <dict>.items() if k != "extra"}
""",
    "counts": r"""
{} ¦ {s: i} ¦ {w: len(w) for w in ws}
{<str>: <int>, <str>: <int>} ¦ {<str>: <int> for <str:> in <strs>} ¦ dict(zip(<strs>, <ints>))
Counter(<strs>) ¦ defaultdict(int) ¦ dict(Counter(<ints>).most_common(2))
dict(<counts>) ¦ {**<counts>, <str>: <int>} ¦ {k: v for k, v in <counts>.items() if v}
Counter(<strs>) + Counter(<strs>) ¦ Counter(<counts>) ¦ {str(n): n for n in range(<small> * 15)}
""",
    "queue": r"""
deque() ¦ deque(ns, 3) ¦ deque(maxlen=2)
deque(<ints>, <small>) ¦ deque(<queue>) ¦ copy.deepcopy(<queue>)
""",
    "rows": r"""
[{"n": n} for n in ns] ¦ [{"n": len(w)} for w in ws] ¦ [{"n": i}, {"n": j}]
<rows>[<small>:] ¦ <rows> + <rows> ¦ sorted(<rows>, key=operator.itemgetter("n"))
copy.deepcopy(<rows>) ¦ [each for each in <rows> if each["n"] % 2] ¦ copy.copy(<rows>)
""",
    "groups": r"""
defaultdict(list) ¦ defaultdict(list) ¦ {w: [len(w)] for w in ws} ¦ {s: [i]}
{<str>: <ints>, <str>: [<int>]} ¦ dict(<groups>) ¦ {k: list(v) for k, v in <groups>.items()}
defaultdict(lambda: [j]) ¦ defaultdict(list, <groups>)
""",
    "set": r"""
set() ¦ set(ws) ¦ {s, t}
set(<strs>) ¦ {<str>, <str>, "a"} ¦ {<str> for <str:> in <strs>} ¦ set(<set>)
<set> | <set> ¦ <set> & <set> ¦ <set> - STOP ¦ <set> ^ <set> ¦ <set>.union(<strs>)
{str(n) for n in range(<small> * 15)}
""",
    "item": r"""
Item(i) ¦ Item(j, x)
Item(<int>, <float>) ¦ Item(price=<float>, count=<int>, tags=<ints>)
dataclasses.replace(<item>, count=<int>) ¦ max(<item>, <item>, key=lambda each: each.count)
""",
    "pair": r"""
Pair(s, i) ¦ (t, j)
Pair(*<strs>) ¦ Pair._make(<ints>)
Pair(<str>, count=<int>) ¦ (<str>, <int>) ¦ Pair(*<pair>)._replace(count=<int>) ¦ <pair>[:2]
min(<pair>, <pair>) ¦ tuple(<row>) ¦ max(<counts>.items(), key=lambda kv: kv[1])
""",
    "row": "\nRow(name=s, count=i)\nRow(name=<str>, count=<int>)",
    "level": "\nLevel.LOW ¦ Level.HIGH\nLevel(<small>) ¦ Level['LOW']",
    "json": "\ndocument()\ndocument()",
    "moment": r"""
datetime.fromisoformat(iso) ¦ datetime.fromisoformat(iso) ¦ datetime(2024, 2, 29, 12)
<moment> + <span> ¦ <moment> - <span> ¦ datetime.fromtimestamp(<number>, timezone.utc)
<moment>.replace(minute=<small>, tzinfo=None) ¦ datetime(2000 + <small>, <int>, <int>)
<moment>.astimezone(timezone(timedelta(hours=-3))) ¦ datetime.fromtimestamp(<number>)
datetime.strptime(iso[:10], "%Y-%m-%d") ¦ <moment>.astimezone(LISBON)
<moment>.replace(tzinfo=LISBON)
""",
    "span": r"""
timedelta(seconds=i) ¦ timedelta(hours=1)
<moment> - <moment> ¦ timedelta(<small>, milliseconds=<int>) ¦ <span> + <span> ¦ -<span>
<span> * <small> ¦ timedelta(minutes=<float>) ¦ <moment>.date() - date(2020, 1, 1)
""",
    "any": r"""
some ¦ some ¦ maybe ¦ <int> ¦ <str> ¦ <float>
<int> ¦ <float> ¦ <str> ¦ <bool> ¦ <maybe> ¦ <bytes> ¦ <ints> ¦ <strs> ¦ <dict> ¦ <item> ¦ <pair>
<row> ¦ <moment> ¦ <span> ¦ <level> ¦ <counts> ¦ (<any>, <any>) ¦ <any> or <any> ¦ <any> and <any>
some + some ¦ some < <any> ¦ <row>[<small>:] ¦ <row>.as_dict() ¦ dataclasses.asdict(<item>) ¦ <json>
(m := PAIR.match(<str>)) and m.groups() ¦ <floats> ¦ <money> ¦ <groups>
""",
}
FORMS = {
    kind: [re.split(" ¦ |\n", part) for part in text.strip().split("\n", 1)]
    for kind, text in _FORMS.items()
}
_VARIABLES = ["int"] * 4 + ["float", "str", "ints", "any"] * 2
_VARIABLES += ["bool", "strs", "floats", "dict", "item", "maybe", "pair", "row", "counts", "set"]
_VARIABLES += ["money", "groups", "queue", "rows"]

# `<kind=>` is a variable that exists, `<kind:>` a new one, and `<block>` some statements.
_ROUND = "    rounds += 1\n    if rounds > 6:\n        break\n<loop>"
CHANGES = r"""
<int=> = <int> ¦ <int=> += <int> ¦ <int=> -= <int> ¦ <int=> //= <int> ¦ <float=> += <number>
<float=> = <float> ¦ <str=> += <str> ¦ <str=> = <str> ¦ <any=> = <any> ¦ <maybe=> = <maybe>
<ints=> = <ints> ¦ <ints=>.append(<int>) ¦ <ints=>.extend(<ints>) ¦ <ints=> += <ints>
<ints=>[<small>] = <int> ¦ <ints=>[0] += <int> ¦ <ints=>.sort() ¦ <ints=>.reverse()
<ints=>.pop(0) ¦ <ints=>.clear() ¦ del <ints=>[-1] ¦ <strs=>.append(<str>) ¦ <dict=> = <dict>
<ints=>.insert(<small>, <int>) ¦ <ints=>.remove(<int>) ¦ <ints=>.pop(<small>)
<floats=>.append(<float>) ¦ <dict=>["n"] += <int> ¦ <dict=>["extra"] = <int> ¦ <item=> = <item>
<dict=>.pop("extra", None) ¦ <dict=>.setdefault("extra", <int>) ¦ <dict=>.update(name=<str>)
<item=>.count = <int> ¦ <item=>.tags.append(<int>) ¦ <item=>.tags = <ints> ¦ <item=>.bump()
<row=>["count"] = <int> ¦ <row=>[0] = <str> ¦ <int=>, <int=> = <int>, <int>
<str=>, <int=> = <pair> ¦ <int=>, *<ints=> = <ints> ¦ <str=>, <str=> = <strs> ¦ assert <bool>
<set=>.add(<str>) ¦ <set=>.discard(<str>) ¦ <counts=>[<str>] = <int> ¦ <counts=>[<str>] += 1
<counts=>.pop(<str>, None) ¦ <counts=>.setdefault(<str>, <int>) ¦ <counts=>.update(<counts>)
<item=>.tags += <ints> ¦ <money=> += <money> ¦ <set=> |= <set> ¦ <set=> -= <set>
<set=>.remove(<str>)
<groups=>[<str>].append(<int>) ¦ <groups=>.setdefault(<str>, []).append(<int>) ¦ <counts=>.clear()
<queue=>.append(<int>) ¦ <queue=>.appendleft(<int>) ¦ <int=> = <queue=>.popleft() ¦ <queue=>.pop()
<queue=>.extend(<ints>) ¦ heapq.heappush(<ints=>, <int>) ¦ <int=> = heapq.heappop(<ints=>)
heapq.heapify(<ints=>) ¦ heapq.heappushpop(<ints=>, <int>) ¦ bisect.insort(<ints=>, <int>)
<rows=>[<small>]["n"] += <int> ¦ [each.update(name=s) for each in <rows=>]
del <counts=>[<str>] ¦ <strs=>.sort(key=len)
"""
# Each program has objects of its own, whose names start with OWN. An effect that happened twice, or
# out of order, would change what a later call gets from them.
OWN = """
OWN_ticks, OWN_dice, OWN_log = itertools.count(), random.Random(1), logging.getLogger("OWN")
OWN_memo, OWN_box, OWN_list = {}, types.SimpleNamespace(n=0, last=None), []
"""
EFFECTS = r"""
<int=> = next(OWN_ticks) ¦ <int=> += next(OWN_ticks) % 5 ¦ <float=> = OWN_dice.random()
<int=> = OWN_dice.randrange(<small>) ¦ OWN_memo[<str>[:1]] = <int> ¦ <int=> = OWN_memo[<str>[:1]]
<int=> = OWN_memo.setdefault(s[:1], <int>) ¦ OWN_memo.pop(t[:1], None) ¦ <int=> = len(OWN_memo)
<bool=> = s[:1] in OWN_memo ¦ OWN_box.n += <small> ¦ <int=> = OWN_box.n ¦ OWN_box.last = <str>
<any=> = OWN_box.last ¦ OWN_list.append(<int>) ¦ <int=> = OWN_list.pop() if OWN_list else -1
<int=> = stamped(<ints=>) ¦ OWN_log.debug("%s", <any>) ¦ OWN_log.debug(format(<number>, ".2f"))
<str=> = hashlib.md5(<bytes>).hexdigest() ¦ <float=> = float(fractions.Fraction(<int>, <small>) * 2)
<int=> = sum(n % 3 for n in OWN_list) ¦ <strs=> = [k for k, n in OWN_memo.items() if n]
<ints=> = OWN_list[-2:] ¦ <ints=> = sorted(OWN_memo.values())
<str=> = f"{OWN_memo} {OWN_list!r:.9}"
"""
# Few objects under several names, and little that raises.
TANGLES = (
    r"""
<ints=> = <ints=> ¦ <ints=> = <ints=> if <bool> else <ints=> ¦ <ints=> = <ints=> or [<int>]
<ints=> = <ints=>[1:] ¦ <ints=> = list(<ints=>) ¦ <ints=>, <ints=> = <ints=>, <ints=> ¦ <ints=> = []
<ints=>.append(<int>) ¦ <ints=>.append(len(<ints=>)) ¦ <ints=> += <ints=>[:2] ¦ pushed(<ints=>, 4)
<ints=> and <ints=>.pop() ¦ <ints=>.insert(0, 9) ¦ <ints=>.reverse() ¦ <int=> += sum(<ints=>)
<ints=> = <item=>.tags ¦ <item=>.tags = <ints=> ¦ <item=>.tags.append(<int>) ¦ <item=>.bump()
<item=> = <item=> ¦ <item=> = <item=> if <bool> else Item(<int>, tags=<ints=>) ¦ <ints=>[0] = <int>
<item=> = max(<item=>, <item=>, key=lambda each: each.count) ¦ <ints=> = [<ints=>, <ints=>][i % 2]
<ints=> = {"a": <ints=>, "": <ints=>}.get(s[:1], <ints=>) ¦ <ints=> = {s: <ints=>}[s]
<ints=> = (<ints=>, 1)[0] ¦ <item=> = dataclasses.replace(<item=>) ¦ <int=> = <item=>.count
<ints=> = [each for each in [<ints=>, <ints=>] if each or flag][-1] ¦ <ints=> = sorted(<ints=>)
""",
    r"""
<dict=> = <dict=> ¦ <dict=> = <dict=> if <bool> else <dict=> ¦ <dict=> = dict(<dict=>)
<dict=>["n"] += 1 ¦ <dict=>["extra"] = <int> ¦ <dict=>.pop("extra", 0) ¦ <dict=>["other"] = <str>
<dict=>[<str>] = <int> ¦ <dict=>.update(<dict=>) ¦ <dict=>.setdefault("other", []) ¦ <dict=> = {}
<dict=>.pop("name", 0) ¦ <dict=>["name"] = <str> ¦ <int=> += len(<dict=>) ¦ <dict=> |= <counts=>
<counts=> = <counts=> ¦ <counts=>[<str>] = <int> ¦ <counts=>.pop(<str>, 0) ¦ <counts=>[<int>] = 1
<counts=> = <counts=> or {"a": 1} ¦ <counts=> = dict(<counts=>) ¦ <any=> = <dict=>.get(<str>)
<set=>.add(<str>) ¦ <set=> = <set=> ¦ <set=>.discard(<str>) ¦ <set=>.update(<strs>)
""",
    r"""
<groups=>[<str>].append(<int>) ¦ <groups=>.setdefault(<str>, []).append(<int>)
<ints=>.append(<int>)
<groups=>.setdefault(s[:1], [1]).append(<int>) ¦ <ints=> = <groups=>.setdefault(t[:1], <ints=>)
<ints=> = <groups=>.get(s[:1], []) ¦ <ints=> = <groups=>.get(t[:1]) or [<int>] ¦ <ints=>.append(7)
<groups=>[s[:1]] = <ints=> ¦ <groups=>[t[:1]] = [<int>] ¦ <groups=>.pop(s[:1], None) ¦ <ints=> = []
<groups=> = <groups=> ¦ <groups=> = dict(<groups=>) ¦ <int=> += len(<ints=>) ¦ <groups=>.clear()
<ints=> = <groups=>.pop(t[:1], []) ¦ [each.append(1) for each in <groups=>.values()]
<ints=> = max(<groups=>.values(), key=len, default=[]) ¦ <groups=>.get(s[:1], []).clear()
""",
    r"""
<rows=>[0]["n"] += 1 ¦ <rows=>[-1]["n"] += <int>
[each.update(n=each["n"] + 1) for each in <rows=>]
<dict=> = <rows=>[0] if <rows=> else <dict=> ¦ <dict=>["n"] += 1 ¦ <rows=>.append(<dict=>)
<rows=>.append({"n": <int>}) ¦ <rows=> = <rows=>[1:] ¦ <rows=> = <rows=>
<rows=> and <rows=>.pop(0)
<rows=>.sort(key=lambda each: each["n"]) ¦ <rows=>.insert(0, {"n": 1}) ¦ <rows=>.reverse()
<rows=>[0] = <dict=> ¦ <int=> += <dict=>["n"] ¦ <dict=> = max(<rows=>, key=len, default=<dict=>)
<rows=>[0], <rows=>[-1] = <rows=>[-1], <rows=>[0] ¦ <dict=> = <rows=>[i % 2]
""",
)
STATE_CHANGES = r"""
self.number.update(<int>) ¦ self.number.update((self.number.value() or 0) + <small>)
self.number.clear() ¦ <maybe=> = self.number.value() ¦ self.text.update(<str>[:20])
<str=> = self.text.value() or <str> ¦ self.record.update(<stored>) ¦ self.record.clear()
<stored=> = self.record.value() or <stored> ¦ self.record.update(<stored=>) ¦ self.low.add(<number>)
self.mean.add(<float>) ¦ self.mean.clear() ¦ self.seen.add(<int>) ¦ self.seen.update(<ints>[:4])
<ints=> = list(self.seen.get())[-4:] ¦ yield <any> ¦ yield from <ints>
ctx.timer_service().register_event_time_timer(<int> % 50)
<stored=> = self.record_map.get(s[:1]) or <stored> ¦ self.record_map.put(s[:1], <stored=>)
self.record_map.put(t[:1], <stored>) ¦ self.record_map.remove(t[:1])
<stored=> = self.record_map[t[:1]] if t[:1] in self.record_map else <stored>
ctx.timer_service().delete_event_time_timer(<int> % 50)
"""
COMPOUNDS = [
    *["if <bool>:\n<block>", "if <any>:\n<block>\nelse:\n<block>"] * 2,
    "if <bool>:\n<block>\nelif <bool>:\n<block>\nelse:\n<block>",
    "if <bool>:\n    <exit>",
    "if <bool>:\n    <exit>",
    "if (<int:> := <int>) > 3:\n<block>",
    f"for <int:> in <ints>:\n{_ROUND}",
    f"for <int:> in range(<small>, <int>):\n{_ROUND}\nelse:\n<block>",
    f"for <str:> in <strs>:\n{_ROUND}",
    f"for <str:> in <str>:\n{_ROUND}",
    f"for <int:> in evens(<ints>):\n{_ROUND}",
    f"for <str:>, <any:> in <dict>.items():\n{_ROUND}",
    f"for <str:>, <int:> in <counts>.items():\n{_ROUND}",
    f"for <item:> in [<item>, <item>]:\n{_ROUND}",
    f"while <bool>:\n{_ROUND}",
    "try:\n<block>\nexcept (ValueError, ZeroDivisionError):\n<block>",
    "try:\n<block>\nexcept LookupError as error:\n<block>\nelse:\n<block>",
    "try:\n<block>\nexcept Exception as error:\n    <str=> = str(error)",
    "try:\n<block>\nfinally:\n<block>",
    "if <bool>:\n    late = <any>\n<block>\nif <bool>:\n    <any=> = late",
    "for each in <ints>:\n    last = <int> + each\nif <bool>:\n    <int=> = last",
    "match <any>:\n    case [int(a), *_] | {'n': a}:\n        <int=> = a\n    case (str(), b):\n"
    "        <any=> = b\n    case Item(c, tags=[]) if <bool>:\n        <int=> = c",
    "try:\n<block>\n    <exit>\nexcept TypeError:\n<block>\nfinally:\n<block>",
    'match <any>:\n    case 1 | "a":\n        <change>\n    case None:\n        <change>'
    "\n    case _ if <bool>:\n        <change>",
]
_ERRORS = "ZeroDivisionError KeyError IndexError UnicodeError ValueError TypeError AttributeError"
_STATES = """\
    def open(self, context):
        for name in ("number", "text", "record"):
            setattr(self, name, context.get_state(states.ValueStateDescriptor(name, ANY)))
        self.record_map = context.get_map_state(states.MapStateDescriptor("map", ANY, ANY))
        self.low = context.get_reducing_state(states.ReducingStateDescriptor("low", min, ANY))
        mean = states.AggregatingStateDescriptor("mean", Mean(), ANY)
        self.mean = context.get_aggregating_state(mean)
        self.seen = context.get_list_state(states.ListStateDescriptor("seen", ANY))

    def on_timer(self, timestamp, ctx):
        yield timestamp, ctx.get_current_key(), self.number.value(), shown(self.record.value())
        self.number.update(timestamp)
"""
_ALL_STATE = (
    "self.number.value(), self.text.value(), self.low.get(), self.mean.get(), "
    "list(self.seen.get())[-3:], repr(shown(self.record_map.get(s[:1])))"
)
_HOLE = re.compile(r"<([a-z]+)([=:]?)>")


def _listed(text):
    return re.split(" ¦ |\n", text.strip())


class _Writer:
    def __init__(self, chance, has_state):
        self.chance, self.has_state = chance, has_state
        self.changes = _listed(CHANGES) + _listed(STATE_CHANGES) * 5 * has_state
        self.stored = chance.choice(
            [
                "pair",
                "dict",
                "item",
                "ints",
                "row",
                "counts",
                "groups",
                "money",
                "set",
                "queue",
                "rows",
            ]
        )
        self.is_tangled = chance.random() < 0.35
        if self.is_tangled:
            self.stored, tangles = chance.choice(
                [
                    ("ints", 0),
                    ("item", 0),
                    ("dict", 1),
                    ("counts", 1),
                    ("set", 1),
                    *[("groups", 2), ("rows", 3)] * 2,
                ]
            )
            kept = [each for each in _listed(STATE_CHANGES) if "record" in each]
            self.changes = _listed(TANGLES[tangles]) + kept * 4 * has_state
        elif chance.random() < 0.4:
            self.changes += _listed(EFFECTS) * 4
        self.variables, self.bound, self.openings = [], [], []
        self.count = self.loops = self.nesting = 0

    def depth(self, choices):
        return 0 if self.is_tangled else self.chance.choice(choices)

    def new_name(self):
        self.count += 1
        return f"v{self.count}"

    def variable(self, kind):
        """One that is set at the start of the function."""
        names = [name for each, name in self.variables if each == kind]
        if len(names) > self.is_tangled and self.chance.random() < 0.9:
            return self.chance.choice(names)
        bound, self.bound, name = self.bound, [], self.new_name()
        value = self.expression(kind, self.depth([0, 0, 1]))
        self.openings.append(f"{name} = {value}")
        self.bound = bound
        self.variables.append((kind, name))
        return name

    def expression(self, kind, depth):
        chance = self.chance
        if kind not in ("small", "set") and chance.random() < 0.004:
            return chance.choice(["maybe", "None", "flag", "x", "some"] * 2 + ["()", "[x]"])
        names = [name for each, name in self.variables + self.bound * 2 if each == kind]
        if names and chance.random() < (0.6 if depth <= 0 else 0.15):
            return chance.choice(names)
        if depth <= 0:
            form = chance.choice(FORMS[kind][0])
            return f"({self.filled(form, 0)})" if form[0] in "<-" or form.isdigit() else form
        form = chance.choice(FORMS[kind][1])
        if chance.random() < 0.06:
            form = f"<{kind}> if <bool> else <{kind}>"
        return f"({self.filled(form, depth - 1)})"

    def filled(self, form, depth):
        """A new variable is seen by the element of a comprehension, and by blocks."""
        outer, holes = self.bound, list(_HOLE.finditer(form))
        names = {hole.start(): (hole[1], self.new_name()) for hole in holes if hole[2] == ":"}

        def fill(hole):
            kind, before = self.stored if hole[1] == "stored" else hole[1], form[: hole.start()]
            is_outside = before.endswith((" in ", ":= ")) or before.startswith("for ")
            is_outside &= kind != "loop"
            self.bound = outer if is_outside else outer + list(names.values())
            if hole[2]:
                return self.variable(kind) if hole[2] == "=" else names[hole.start()][1]
            if kind in ("block", "loop"):
                return self.block(kind == "loop")
            if kind in ("exit", "change"):
                return self.exit() if kind == "exit" else self.change()
            return self.expression(kind, self.chance.choice([depth, depth, 0]))

        text = _HOLE.sub(fill, form)
        self.bound = outer
        return text

    def change(self):
        return self.filled(self.chance.choice(self.changes), self.depth([0, 1, 1, 2]))

    def exit(self):
        ending = "return" if self.has_state else "return <any>"
        exits = [ending, "raise KeyError(<int>)", *["break", "continue"] * 2 * self.loops]
        return self.filled(self.chance.choice(exits), 0)

    def statement(self):
        if self.nesting < 2 and self.chance.random() < 0.4:
            return self.filled(self.chance.choice(COMPOUNDS), self.depth([1]))
        if self.chance.random() < 0.25:
            return f"try:\n    {self.change()}\nexcept (LookupError, ValueError):\n    pass"
        return self.change()

    def block(self, is_loop):
        self.loops, self.nesting = self.loops + is_loop, self.nesting + 1
        lines = [self.statement() for _ in range(self.chance.choice([1, 1, 2]))]
        self.loops, self.nesting = self.loops - is_loop, self.nesting - 1
        return indent("\n".join(lines), "    ")

    def body(self):
        """Errors become results, so that one does not end the job."""
        chance, give = self.chance, "yield" if self.has_state else "return"
        if self.has_state or self.is_tangled or chance.random() < 0.45:
            lines = [self.statement() for _ in range(chance.randint(2, 4) + 2 * self.is_tangled)]
            # Objects are shown as text, or two names for one would keep the call from compiling.
            results = [
                f"sorted({name})"
                if kind == "set"
                else name
                if n % 2 and not self.is_tangled
                else f"repr({name})"
                for n, (kind, name) in enumerate(self.variables, chance.randrange(2))
            ]
            results += [_ALL_STATE, "repr(shown(self.record.value()))"] * self.has_state
        else:
            kinds = [kind for kind in chance.choices(_VARIABLES, k=3) if kind != "set"]
            lines, results = [], [self.expression(kind, chance.randint(1, 3)) for kind in kinds]
        tried = "\n".join([*self.openings, *lines, f"{give} [{', '.join(results)}]"])
        start = f"{FIELDS} = record\nrounds = 0\n"
        if "document()" in tried:
            start += "def document():\n    return json.loads(doc)\n"
        errors = [*chance.sample(_ERRORS.split(), 3), "Exception"]
        handlers = "".join(f"\nexcept {name}:\n    {give} {name!r}" for name in errors)
        return f"{start}try:\n{indent(tried, '    ')}{handlers}"


def program(chance, name):
    """The text of a function for `map`, or of a class for `process`."""
    text = _definition(chance, name)
    return (text + OWN).replace("OWN", name) if "OWN" in text else text


def _definition(chance, name):
    if chance.random() < 0.8:
        return f"def {name}(record):\n{indent(_Writer(chance, False).body(), '    ')}\n"
    body = indent(_Writer(chance, True).body(), " " * 8)
    method = f"    def process_element(self, record, ctx):\n{body}\n"
    return f"class {name}(KeyedProcessFunction):\n{_STATES}\n{method}"


def record(chance):
    def several(make):
        return [make(chance) for _ in range(chance.choice([0, 1, 2, 3, 3, 5]))]

    an_int, a_float, a_text = awkward.an_int, awkward.a_float, awkward.a_text
    extra = {"extra": an_int(chance)} if chance.random() < 0.5 else {}
    fields = [
        chance.choice(["k", "ключ", ""]),
        *(make(chance) for make in (an_int, an_int, a_float, a_float, a_text, a_text)),
        a_text(chance).encode()[: chance.choice([3, 99])],
        chance.random() < 0.5,
        chance.choice([None, an_int(chance)]),
        awkward.anything(chance),
        *map(several, (an_int, a_text, a_float)),
        {"n": an_int(chance), "name": a_text(chance), **extra},
        *(make(chance) for make in (awkward.a_numeral, awkward.a_moment, awkward.a_document)),
    ]
    if chance.random() < 0.04:  # what has no place in native memory
        place, value = chance.choice([(1, 2**63), (2, -(10**30)), (5, "a\ud800"), (6, "\udc00")])
        fields[place] = value
    return tuple(fields)

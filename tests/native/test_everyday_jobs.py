"""Functions as people write them. Each must compile, and finish its calls natively."""

import json
import logging
import math
import random
import re
from collections import Counter, defaultdict, namedtuple
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from statistics import mean
from typing import NamedTuple
from urllib.parse import urlparse

import pytest

from headrace.common import Row, Types
from headrace.datastream import KeyedProcessFunction, MapFunction
from headrace.datastream.state import ValueStateDescriptor
from support.tiers import after_sampling

log = logging.getLogger(__name__)
chance = random.Random(1)
pick = chance.choice
WORDS = ["the", "Quick", "fox,", "naïve", "dog.", "THE", "a", "jumps", "#tag", "@bob"]


def stamp(n):
    return (datetime(2025, 3, 1, tzinfo=UTC) + timedelta(seconds=37 * n)).isoformat()


def event(n):
    fields = {
        "id": n,
        "type": pick(["view", "click", "purchase"]),
        "ts": stamp(n),
        "user": {"id": f"u{n % 7}", "geo": pick([None, {"country": "de", "city": "Köln"}])},
        "items": [{"sku": pick("abc"), "qty": n % 4, "price": 2.5} for _ in range(n % 4)],
    }
    return json.dumps(fields | ({"coupon": "X1"} if n % 3 else {}))


SENTENCES = [" ".join(chance.choices(WORDS, k=n % 12)) for n in range(600)]
EVENTS = [event(n) for n in range(600)]
ACCESSES = [
    f'10.0.{n % 9}.{n % 200} - - [01/Mar/2025:10:{n % 60:02}:07 +0000] "{pick(["GET", "POST"])} '
    f'/shop/{n % 30}?q=a&page={n % 4} HTTP/1.1" {pick([200, 200, 404, 503])} {pick([n, "-"])}'
    for n in range(600)
]
LOGS = [
    f"{stamp(n)} {pick(['INFO', 'WARN', 'ERROR'])} service=api took={n % 90}ms user=u{n % 5}"
    for n in range(600)
]
CELLS = [f"s{n % 5},{n * 1000},{pick([n / 7, 21.5, 'NA', '', '-'])}" for n in range(600)]
READINGS = [(f"s{n % 5}", n * 1000, round(chance.uniform(-5, 40), 1)) for n in range(600)]


def assert_compiles(records, build):
    run = after_sampling(records, build)
    assert run.error is None
    assert run.native_calls == len(records) - 60, (run.verdicts[1], Counter(run.side_exits))


ACCESS = re.compile(
    r'(?P<ip>\S+) \S+ \S+ \[(?P<time>[^\]]+)\] "(?P<method>[A-Z]+) (?P<url>\S+)[^"]*" '
    r"(?P<status>\d{3}) (?P<size>\d+|-)"
)
Hit = namedtuple("Hit", "ip time path status size")


def access(line):
    match = ACCESS.match(line)
    if not match:
        return None
    fields = match.groupdict()
    time = datetime.strptime(fields["time"], "%d/%b/%Y:%H:%M:%S %z")
    size = 0 if fields["size"] == "-" else int(fields["size"])
    path = fields["url"].split("?")[0]
    return Hit(fields["ip"], int(time.timestamp() * 1000), path, int(fields["status"]), size)


def query(line):
    url = line.split('"')[1].split()[1]
    path, _, text = url.partition("?")
    parameters = dict(pair.split("=", 1) for pair in text.split("&") if "=" in pair)
    return path.strip("/").split("/")[0], int(parameters.get("page", 1))


def url_path(line):
    return urlparse(line.split()[6]).path


class Severity(StrEnum):
    INFO = "INFO"
    WARN = "WARN"
    ERROR = "ERROR"


def key_values(line):
    time, level, *rest = line.split()
    record = {"time": time, "level": level}
    for pair in rest:
        key, value = pair.split("=")
        record[key] = value
    record["took"] = int(record["took"].rstrip("ms"))
    return record


def severity(line):
    level = Severity(line.split()[1])
    return level.name, level is Severity.ERROR, Severity[line.split()[1]].value


def flattened(text):
    try:
        event = json.loads(
            text,
        )
    except json.JSONDecodeError as error:
        log.warning("bad event: %s", error)
        return None
    geo = event["user"].get("geo") or {}
    return Row(
        user=event["user"]["id"],
        country=geo.get("country", "??").upper(),
        total=round(sum(item["qty"] * item["price"] for item in event.get("items", [])), 2),
        has_coupon="coupon" in event,
        hour=datetime.fromisoformat(event["ts"].replace("Z", "+00:00")).hour,
    )


def enriched(text):
    event = json.loads(text)
    event["skus"] = sorted({item["sku"] for item in event["items"]})
    event["items"] = [{**item, "total": item["qty"] * item["price"]} for item in event["items"]]
    del event["user"]
    return json.dumps(event)


@dataclass(frozen=True)
class Line:
    sku: str
    qty: int
    price: float


@dataclass
class Order:
    id: int
    lines: list[Line] = field(default_factory=list)
    coupon: str | None = None

    @classmethod
    def from_json(cls, text):
        data = json.loads(text)
        return cls(data["id"], [Line(**item) for item in data["items"]], data.get("coupon"))

    def __str__(self):
        return f"#{self.id:06d} {len(self.lines):>3} lines {self.coupon or '-':<4}"


def order_text(text):
    return str(Order.from_json(text))


def order_dict(text):
    return asdict(Order.from_json(text))


def dispatched(text):
    match json.loads(text):
        case {"type": "purchase", "items": [first, *others]}:
            return first["sku"], len(others)
        case {"type": str(kind), "user": {"geo": None}}:
            return kind, -1
        case _:
            return "other", 0


def word_counts(sentence):
    counts = {}
    for word in sentence.lower().split():
        word = word.strip(".,")
        counts[word] = counts.get(word, 0) + 1
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:3]


def counted(sentence):
    lengths = defaultdict(int)
    for word in sentence.split():
        lengths[len(word)] += 1
    return Counter(sentence.lower().split()).most_common(2), dict(lengths)


def distinct(sentence):
    seen, kept = set(), []
    for word in re.sub(r"[^\w\s]", "", sentence).split():
        if word.lower() not in seen:
            seen.add(word.lower())
            kept.append(word)
    return " ".join(kept), len(seen)


def first_tag(sentence):
    for position, word in enumerate(sentence.split()):  # noqa: B007
        if word.startswith(("#", "@")):
            tag = word[1:]
            break
    else:
        return None
    return position, tag


class Reading(NamedTuple):
    sensor: str
    time: int
    celsius: float | None

    @property
    def fahrenheit(self):
        return None if self.celsius is None else self.celsius * 9 / 5 + 32


def reading(line):
    sensor, time, value = (cell.strip() for cell in line.split(","))
    try:
        celsius = float(value)
    except ValueError:
        celsius = None
    finally:
        time = int(time)
    return Reading(sensor, time, celsius).fahrenheit


class Calibrated(MapFunction):
    def __init__(self):
        self.offsets = {"s1": 0.5, "s2": -1.25}
        self.bands = [(0, "ice"), (15, "cold"), (28, "mild"), (math.inf, "hot")]

    def map(self, value):
        row = Row(sensor=value[0], celsius=value[2], band=None)
        row["celsius"] += self.offsets.get(row.sensor, 0)
        row["band"] = next(name for limit, name in self.bands if row.celsius < limit)
        return row, isinstance(row.celsius, int | float)


@pytest.mark.parametrize(
    ("function", "records"),
    [
        *((each, ACCESSES) for each in (access, query, url_path)),
        *((each, LOGS) for each in (key_values, severity)),
        *((each, EVENTS) for each in (flattened, enriched, order_text, order_dict, dispatched)),
        *((each, SENTENCES) for each in (word_counts, counted, distinct, first_tag)),
        (reading, CELLS),
        (Calibrated(), READINGS),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_maps(function, records):
    assert_compiles(records, lambda stream: stream.map(function))


class WithState(KeyedProcessFunction):
    def open(self, context):
        self.state = context.get_state(ValueStateDescriptor("state", Types.PICKLED_BYTE_ARRAY()))


class Jumps(WithState):
    def process_element(self, value, ctx):
        sensor, time, celsius = value
        last = self.state.value()
        if last is not None:
            then, before = last
            if abs(celsius - before) > 10:
                yield f"{sensor}: {before:.1f} -> {celsius:+.1f} in {(time - then) / 1000:g} s"
        self.state.update((time, celsius))


class Histogram(WithState):
    def process_element(self, value, ctx):
        counts = self.state.value() or {}
        band = f"{int(value[2] // 10) * 10}s"
        counts[band] = counts.get(band, 0) + 1
        self.state.update(counts)
        yield value[0], max(counts, key=counts.get), len(counts)


@dataclass
class Window:
    recent: list = field(default_factory=list)
    peak: float = float("-inf")


class MovingAverage(WithState):
    def process_element(self, value, ctx):
        window = self.state.value() or Window()
        window.recent.append(value[2])
        if len(window.recent) > 5:
            window.recent.pop(0)
        window.peak = max(window.peak, value[2])
        self.state.update(window)
        average = mean(window.recent)
        spread = math.sqrt(sum((x - average) ** 2 for x in window.recent) / len(window.recent))
        yield {"sensor": ctx.get_current_key(), "mean": round(average, 3), "spread": spread}


class Totals(WithState):
    def process_element(self, value, ctx):
        totals = self.state.value()
        if totals is None:
            totals = {"count": 0, "sum": 0.0, "first": value[1], "hours": [0] * 24}
        totals["count"] += 1
        totals["sum"] += value[2]
        totals["hours"][value[1] // 3_600_000 % 24] += 1
        self.state.update(totals)
        if totals["count"] % 10 == 0:
            yield Row(value[0], totals["sum"] / totals["count"], max(totals["hours"]))


@pytest.mark.parametrize("function", [Jumps, Histogram, MovingAverage, Totals])
def test_process_functions(function):
    assert_compiles(READINGS, lambda stream: stream.key_by(lambda r: r[0]).process(function()))


def test_json_objects_whose_keys_vary():
    def largest(text):
        event = json.loads(text)
        return event["id"], max(event["scores"].items(), key=lambda p: p[1], default=None), event

    documents = [
        json.dumps({"id": n, "scores": {f"é{n}-{k}": k / 2 or None for k in range(1, n % 5)}})
        for n in range(600)
    ]
    assert_compiles(documents, lambda stream: stream.map(largest))

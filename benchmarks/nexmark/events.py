"""Nexmark's people, auctions and bids, from a seed, as CSV files.

The proportions, skew and sizes are the defaults of Apache Beam's and Flink's Nexmark suites, which
follow the benchmark of Tucker, Tufte, Papadimos and Maier.
"""

import random
import shutil
import string
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

TABLES = {
    "person": "id:n name email card city state time:n extra",
    "auction": "id:n item description initial_bid:n reserve:n time:n expires:n seller:n "
    "category:n extra",
    "bid": "auction:n bidder:n price:n channel url time:n extra",
    "side": "id:n label",
}
"""Each table's columns. `:n` marks a whole number, and times are milliseconds."""

AUCTIONS, EPOCH = 3, 50
"""Of every 50 events, one is a person, three are auctions and the rest are bids."""
_START_MS = 1_700_000_000_000
_FIRST_ID, _FIRST_CATEGORY, _CATEGORIES = 1000, 10, 5
_ACTIVE_PEOPLE, _OPEN_AUCTIONS, _LEAD, _HOT_SPAN = 1000, 100, 10, 100
_STATES = "AZ", "CA", "ID", "OR", "WA", "WY"
_HOT_CHANNELS = "Google", "Facebook", "Baidu", "Apple"
_SIDE_ROWS = 10_000
_CHUNK = 250_000


def columns(table):
    """Each as its name, and whether it is a number."""
    return [(each.removesuffix(":n"), each.endswith(":n")) for each in TABLES[table].split()]


class _Generator:
    def __init__(self, seed, first, per_second):
        self.per_second = per_second
        self.auction_ms = _OPEN_AUCTIONS * EPOCH // AUCTIONS * 1000 // per_second
        self.rng = random.Random(seed)
        self.letters = "".join(self.rng.choices(string.ascii_lowercase, k=1 << 16))
        self.cities = [self.text(8).title() for _ in range(10)]
        self.hot_channels = [(name, self.url()) for name in _HOT_CHANNELS]
        self.channels = [
            (f"channel-{n}", self.url() + f"&channel_id={n}" * (self.below(10) > 0))
            for n in range(10_000)
        ]
        self.rng.seed(f"{seed} {first}")

    def below(self, limit):
        return int(self.rng.random() * limit)

    def text(self, length):
        start = self.below(len(self.letters) - length)
        return self.letters[start : start + length]

    def url(self):
        folders = "/".join(self.text(3 + self.below(3)) for _ in range(3))
        return f"https://example.com/{folders}/item.htm?query=1"

    def padding(self, mean):
        return self.text(mean * 4 // 5 + self.below(mean * 2 // 5))

    def price(self):
        return round(10 ** (self.rng.random() * 6) * 100)

    def someone(self, last_person, hot_offset):
        """Three times in four, the one of each hundred who is hot."""
        if self.below(4):
            return _FIRST_ID + last_person // _HOT_SPAN * _HOT_SPAN + hot_offset
        active = min(last_person + 1, _ACTIVE_PEOPLE)
        return _FIRST_ID + last_person + 1 - active + self.below(active + _LEAD)

    def some_auction(self, last_auction):
        """Half the time, the one of each hundred that is hot."""
        if self.below(2):
            return _FIRST_ID + last_auction // _HOT_SPAN * _HOT_SPAN
        oldest = max(last_auction - _OPEN_AUCTIONS, 0)
        return _FIRST_ID + oldest + self.below(last_auction - oldest + 1 + _LEAD)

    def event(self, number):
        epoch, place = divmod(number, EPOCH)
        time = _START_MS + number * 1000 // self.per_second
        if place == 0:
            name, email = f"{self.text(5)} {self.text(6)}".title(), f"{self.text(7)}@example.com"
            card = " ".join(f"{self.below(10_000):04}" for _ in range(4))
            home = self.rng.choice(self.cities), self.rng.choice(_STATES)
            return "person", (_FIRST_ID + epoch, name, email, card, *home, time, self.padding(130))
        if place <= AUCTIONS:
            initial_bid = self.price()
            return "auction", (
                _FIRST_ID + epoch * AUCTIONS + place - 1,
                self.text(3 + self.below(17)),
                self.text(3 + self.below(97)),
                initial_bid,
                initial_bid + self.price(),
                time,
                time + 1 + self.below(2 * self.auction_ms),
                self.someone(epoch, 0),
                _FIRST_CATEGORY + self.below(_CATEGORIES),
                self.padding(390),
            )
        channel = self.rng.choice(self.hot_channels if self.below(2) else self.channels)
        auction, bidder = self.some_auction((epoch + 1) * AUCTIONS - 1), self.someone(epoch, 1)
        return "bid", (auction, bidder, self.price(), *channel, time, self.padding(68))


def _chunk(count, files, seed, per_second, first):
    """The text that some events add to each file."""
    generator, lines = _Generator(seed, first, per_second), defaultdict(list)
    for number in range(first, min(first + _CHUNK, count)):
        table, fields = generator.event(number)
        lines[f"{table}/{number // EPOCH % files}.csv"].append(",".join(map(str, fields)) + "\n")
    return {name: "".join(each) for name, each in lines.items()}


def generated(scratch, count, files, seed=0, per_second=10_000):
    """A folder with one for each table, whose events are dealt out to `files` files."""
    folder = Path(scratch, f"{count}-{files}-{seed}-{per_second}")
    if folder.exists():
        return folder
    draft = folder.with_name("draft")
    shutil.rmtree(draft, ignore_errors=True)
    for table in TABLES:
        (draft / table).mkdir(parents=True)
    (draft / "side" / "0.csv").write_text("".join(f"{n},label-{n}\n" for n in range(_SIDE_ROWS)))
    chunk = partial(_chunk, count, files, seed, per_second)
    with ProcessPoolExecutor() as pool:
        for texts in (pool.map if count > _CHUNK else map)(chunk, range(0, count, _CHUNK)):
            for name, text in texts.items():
                with open(draft / name, "a") as file:
                    file.write(text)
    return draft.rename(folder)

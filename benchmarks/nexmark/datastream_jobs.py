"""Ten of the queries as DataStream jobs: datastream_jobs.py QUERY INPUT PARALLELISM [--check]"""

import json
import sys
import tempfile
from pathlib import Path

from answers import digest, settled
from events import columns

from headrace.common import Configuration, Duration, Time, Types, WatermarkStrategy
from headrace.datastream import (
    AggregateFunction,
    KeyedCoProcessFunction,
    ProcessWindowFunction,
    StreamExecutionEnvironment,
)
from headrace.datastream.connectors.base import Sink, SinkWriter
from headrace.datastream.connectors.file_system import FileSource
from headrace.datastream.formats.csv import CsvReaderFormat, CsvSchema
from headrace.datastream.state import ListStateDescriptor, ValueStateDescriptor
from headrace.datastream.window import (
    EventTimeSessionWindows,
    SlidingEventTimeWindows,
    TumblingEventTimeWindows,
    TumblingProcessingTimeWindows,
)
from headrace.table import DataTypes

ANY = Types.PICKLED_BYTE_ARRAY()
TEN_SECONDS = Time.seconds(10)


class Tables:
    def __init__(self, env, folder, stays_open=False):
        self.env, self.folder, self.stays_open = env, folder, stays_open

    def read(self, table, in_event_time=False):
        schema = CsvSchema.builder()
        for name, is_number in columns(table):
            if is_number:
                schema.add_number_column(name, DataTypes.BIGINT())
            else:
                schema.add_string_column(name)
        rows = CsvReaderFormat.for_schema(schema.build())
        source = FileSource.for_record_stream_format(rows, self.folder / table)
        if self.stays_open:
            source.monitor_continuously(Duration.of_seconds(1))
        watermarks = WatermarkStrategy.no_watermarks()
        if in_event_time:
            watermarks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(4))
            watermarks = watermarks.with_timestamp_assigner(lambda row, _: row.time)
        return self.env.from_source(source.build(), watermarks, table)


class Count(AggregateFunction):
    def create_accumulator(self):
        return 0

    def add(self, value, count):
        return count + 1

    def get_result(self, count):
        return count

    def merge(self, first, second):
        return first + second


class WithWindow(ProcessWindowFunction):
    def process(self, key, context, counts):
        for count in counts:
            yield key, count, context.window().start, context.window().end


class Highest(AggregateFunction):
    """The records whose second field is the highest, with all ties."""

    def create_accumulator(self):
        return []

    def add(self, record, best):
        if not best or record[1] > best[0][1]:
            return [record]
        if record[1] == best[0][1]:
            best.append(record)
        return best

    def get_result(self, best):
        return best

    def merge(self, first, second):
        for record in second:
            first = self.add(record, first)
        return first


def q0(tables):
    """Pass through."""
    return tables.read("bid").map(lambda b: (b.auction, b.bidder, b.price, b.time, b.extra))


def q1(tables):
    """Each bid, in euros."""
    return tables.read("bid").map(lambda b: (b.auction, b.bidder, 0.908 * b.price, b.time, b.extra))


def q2(tables):
    """The bids for some auctions."""
    return (
        tables.read("bid")
        .filter(lambda b: b.auction % 123 == 0)
        .map(lambda b: (b.auction, b.price))
    )


class SellersAndAuctions(KeyedCoProcessFunction):
    def open(self, runtime_context):
        self.seller = runtime_context.get_state(ValueStateDescriptor("seller", ANY))
        self.waiting = runtime_context.get_list_state(ListStateDescriptor("waiting", Types.LONG()))

    def process_element1(self, person, ctx):
        self.seller.update((person.name, person.city, person.state))
        for auction_id in self.waiting.get():
            yield person.name, person.city, person.state, auction_id
        self.waiting.clear()

    def process_element2(self, auction, ctx):
        seller = self.seller.value()
        if seller is None:
            self.waiting.add(auction.id)
        else:
            yield *seller, auction.id


def q3(tables):
    """Who in three states sells in one category."""
    people = tables.read("person").filter(lambda p: p.state in ("OR", "ID", "CA"))
    auctions = tables.read("auction").filter(lambda a: a.category == 10)
    both = people.connect(auctions).key_by(lambda p: p.id, lambda a: a.seller)
    return both.process(SellersAndAuctions())


class WinningBids(KeyedCoProcessFunction):
    """A bid may come before its auction, or be for one that is over."""

    def open(self, runtime_context):
        self.auction = runtime_context.get_state(ValueStateDescriptor("auction", ANY))
        self.bids = runtime_context.get_list_state(ListStateDescriptor("bids", ANY))

    def process_element1(self, auction, ctx):
        self.auction.update((auction.time, auction.expires, auction.category))
        ctx.timer_service().register_event_time_timer(auction.expires)

    def process_element2(self, bid, ctx):
        self.bids.add((bid.time, bid.price))
        ctx.timer_service().register_event_time_timer(bid.time // 1000 * 1000 + 1000)

    def on_timer(self, timestamp, ctx):
        auction = self.auction.value()
        if auction is None:
            self.bids.update([bid for bid in self.bids.get() if bid[0] > timestamp])
        elif timestamp >= auction[1]:
            opened, expires, category = auction
            prices = [price for time, price in self.bids.get() if opened <= time <= expires]
            self.auction.clear()
            self.bids.clear()
            if prices:
                yield category, max(prices), 1


def q4(tables):
    """The mean winning price in each category."""
    auctions, bids = (tables.read(table, in_event_time=True) for table in ("auction", "bid"))
    return (
        auctions.connect(bids)
        .key_by(lambda a: a.id, lambda b: b.auction)
        .process(WinningBids())
        .key_by(lambda won: won[0])
        .reduce(lambda a, b: (a[0], a[1] + b[1], a[2] + b[2]))
        .map(lambda totals: (totals[0], totals[1] // totals[2]))
    )


def q5(tables):
    """The auctions with the most bids in the last ten seconds, every two."""
    return (
        tables.read("bid", in_event_time=True)
        .key_by(lambda b: b.auction)
        .window(SlidingEventTimeWindows.of(TEN_SECONDS, Time.seconds(2)))
        .aggregate(Count(), WithWindow())
        .window_all(TumblingEventTimeWindows.of(Time.seconds(2)))
        .aggregate(Highest())
        .flat_map(lambda best: [(auction, bids) for auction, bids, _, _ in best])
    )


def q7(tables):
    """The highest bids of each ten seconds."""
    return (
        tables.read("bid", in_event_time=True)
        .map(lambda b: (b.auction, b.price, b.bidder, b.time, b.extra))
        .window_all(TumblingEventTimeWindows.of(TEN_SECONDS))
        .aggregate(Highest())
        .flat_map(lambda best: best)
    )


def new_sellers(people, auctions):
    if auctions:
        for person in people:
            yield person.id, person.name, person.time // 10_000 * 10_000


def q8(tables):
    """Who opened an auction in the ten seconds in which they joined."""
    people, auctions = (tables.read(table, in_event_time=True) for table in ("person", "auction"))
    return (
        people.co_group(auctions)
        .where(lambda p: p.id)
        .equal_to(lambda a: a.seller)
        .window(TumblingEventTimeWindows.of(TEN_SECONDS))
        .apply(new_sellers)
    )


def q11(tables):
    """How many bids each bidder makes in each session."""
    bidders = tables.read("bid", in_event_time=True).key_by(lambda b: b.bidder)
    sessions = bidders.window(EventTimeSessionWindows.with_gap(TEN_SECONDS))
    return sessions.aggregate(Count(), WithWindow())


def q12(tables):
    """How many bids each bidder makes in ten seconds of the clock."""
    bidders = tables.read("bid").key_by(lambda b: b.bidder)
    windows = bidders.window(TumblingProcessingTimeWindows.of(TEN_SECONDS))
    return windows.aggregate(Count(), WithWindow())


class Discard(Sink, SinkWriter):
    def create_writer(self, context):
        return self

    def write(self, record, timestamp):
        pass


def answer(env, query, folder):
    results = globals()[query](Tables(env, folder, stays_open=query == "q12"))
    with results.execute_and_collect(query) as rows:
        return digest(query, settled(query, rows, folder))


def main(query, folder, parallelism, check=False):
    with tempfile.TemporaryDirectory() as checkpoints:
        settings = Configuration().set_string("execution.checkpointing.dir", checkpoints)
        env = StreamExecutionEnvironment.get_execution_environment(settings)
        env.set_parallelism(int(parallelism)).enable_checkpointing(1000)
        if check:
            print(json.dumps(answer(env, query, Path(folder))))
        else:
            globals()[query](Tables(env, Path(folder))).sink_to(Discard())
            env.execute(query)


if __name__ == "__main__":
    main(*sys.argv[1:])

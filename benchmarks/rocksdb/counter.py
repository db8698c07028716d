"""A counter for each bidder, on headrace: counter.py INPUT KEY=VALUE..."""

import sys

from headrace.common import Configuration, Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.file_system import FileSource, StreamFormat
from headrace.datastream.state import ValueStateDescriptor


def parse(line):
    auction, bidder, price, time = line.split(",")
    return int(auction), int(bidder), int(price), int(time)


class EveryTenthBid(KeyedProcessFunction):
    def open(self, runtime_context):
        self.seen = runtime_context.get_state(ValueStateDescriptor("seen", Types.LONG()))

    def process_element(self, bid, ctx):
        seen = (self.seen.value() or 0) + 1
        self.seen.update(seen)
        if seen % 10 == 0 and bid[1] % 1000 == 0:
            yield bid[1], seen


def main(path, *settings):
    configuration = Configuration()
    for setting in settings:
        configuration.set_string(*setting.split("=", 1))
    env = StreamExecutionEnvironment.get_execution_environment(configuration)
    source = FileSource.for_record_stream_format(StreamFormat.text_line_format(), path).build()
    bids = env.from_source(source, WatermarkStrategy.no_watermarks(), "bids").map(parse)
    counts = bids.key_by(lambda bid: bid[1], Types.LONG()).process(EveryTenthBid())
    counts.map(lambda pair: f"= {pair[0]} {pair[1]}", Types.STRING()).print()
    env.execute("counter")


if __name__ == "__main__":
    main(*sys.argv[1:])

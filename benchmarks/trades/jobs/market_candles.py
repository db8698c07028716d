"""Markets: candles from trades, and a signal when two moving averages of them cross."""

from collections import deque

from common import START, bulk_sink, read, run

from headrace.common import Row, Time, Types, WatermarkStrategy
from headrace.datastream import AggregateFunction, KeyedProcessFunction
from headrace.datastream.formats.json import JsonBulkWriters, JsonLinesFormat
from headrace.datastream.state import ValueStateDescriptor
from headrace.datastream.window import TumblingEventTimeWindows
from headrace.table import DataTypes


def row_type(**fields):
    return DataTypes.ROW([DataTypes.FIELD(name, kind) for name, kind in fields.items()])


TEXT, NUMBER, WHOLE = DataTypes.STRING(), DataTypes.DOUBLE(), DataTypes.BIGINT()
TRADE = row_type(symbol=TEXT, price=NUMBER, size=WHOLE, ts=WHOLE)
SIGNAL = row_type(symbol=TEXT, close=NUMBER, vwap=NUMBER, spread=NUMBER, signal=TEXT)


def sample(count, random):
    prices = [100.0] * 200
    for i in range(count):
        n = random.randrange(200)
        prices[n] *= 1 + random.gauss(0, 0.001)
        size, ts = random.randrange(1, 500), START + i * 3
        yield f'{{"symbol":"S{n:03}","price":{prices[n]:.2f},"size":{size},"ts":{ts}}}'


class Candle:
    def __init__(self):
        self.symbol = self.open = self.close = None
        self.high, self.low = -float("inf"), float("inf")
        self.volume = 0
        self.turnover = 0

    @property
    def vwap(self):
        return self.turnover / self.volume if self.volume else 0


class BuildCandle(AggregateFunction):
    def create_accumulator(self):
        return Candle()

    def add(self, trade, candle):
        if candle.open is None:
            candle.symbol, candle.open = trade["symbol"], trade["price"]
        candle.high = max(candle.high, trade["price"])
        candle.low = min(candle.low, trade["price"])
        candle.close = trade["price"]
        candle.volume += trade["size"]
        candle.turnover += trade["price"] * trade["size"]
        return candle

    def get_result(self, candle):
        return candle

    def merge(self, a, b):
        raise NotImplementedError


class Crossover(KeyedProcessFunction):
    def open(self, runtime_context):
        closes = ValueStateDescriptor("closes", Types.PICKLED_BYTE_ARRAY())
        self.closes = runtime_context.get_state(closes)

    def process_element(self, candle, ctx):
        closes = self.closes.value() or deque(maxlen=12)
        closes.append(candle.close)
        self.closes.update(closes)
        signal = "WAIT"
        if len(closes) == closes.maxlen:
            fast, slow = sum(list(closes)[-4:]) / 4, sum(closes) / len(closes)
            signal = "BUY" if fast > slow else "SELL"
        yield Row(
            symbol=candle.symbol,
            close=candle.close,
            vwap=round(candle.vwap, 4),
            spread=round(candle.high - candle.low, 2),
            signal=signal,
        )


def market_candles(env):
    marks = WatermarkStrategy.for_monotonous_timestamps()
    (
        read(env, JsonLinesFormat(TRADE))
        .assign_timestamps_and_watermarks(marks.with_timestamp_assigner(lambda t, _: t[3]))
        .key_by(lambda trade: trade[0])
        .window(TumblingEventTimeWindows.of(Time.seconds(5)))
        .aggregate(BuildCandle(), accumulator_type=Types.PICKLED_BYTE_ARRAY())
        .key_by(lambda candle: candle.symbol)
        .process(Crossover())
        .sink_to(bulk_sink("signals", JsonBulkWriters.for_row_type(SIGNAL)))
    )


if __name__ == "__main__":
    run(market_candles)

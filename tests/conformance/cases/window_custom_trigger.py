"""A custom trigger's FIRE, PURGE and FIRE_AND_PURGE; an empty window emits nothing."""

from pyflink.common import Time, WatermarkStrategy
from pyflink.common.watermark_strategy import TimestampAssigner
from pyflink.datastream import StreamExecutionEnvironment
from pyflink.datastream.window import Trigger, TriggerResult, TumblingEventTimeWindows

ORDERED = True
ACTIONS = [
    "CONTINUE",
    "FIRE",
    "FIRE_AND_PURGE",
    "CONTINUE",
    "PURGE",
    "CONTINUE",
    "CONTINUE",
    "FIRE_AND_PURGE",
]
EVENTS = [("a" if t < 6 else "b", t, action) for t, action in enumerate(ACTIONS)]


class Stamp(TimestampAssigner):
    def extract_timestamp(self, value, record_timestamp):
        return value[1]


class Obey(Trigger):
    def on_element(self, element, timestamp, window, ctx):
        ctx.register_event_time_timer(window.max_timestamp())
        return getattr(TriggerResult, element[2])

    def on_event_time(self, time, window, ctx):
        return TriggerResult.FIRE

    def on_processing_time(self, time, window, ctx):
        return TriggerResult.CONTINUE

    def on_merge(self, window, ctx):
        pass

    def clear(self, window, ctx):
        ctx.delete_event_time_timer(window.max_timestamp())


def run():
    env = StreamExecutionEnvironment.get_execution_environment()
    env.set_parallelism(1)
    marks = WatermarkStrategy.for_monotonous_timestamps()
    events = env.from_collection(EVENTS)
    events = events.assign_timestamps_and_watermarks(marks.with_timestamp_assigner(Stamp()))
    keyed = events.key_by(lambda e: e[0])
    windows = keyed.window(TumblingEventTimeWindows.of(Time.milliseconds(100)))
    joined = windows.trigger(Obey()).reduce(lambda x, y: (x[0], f"{x[1]},{y[1]}"))
    return [record[:2] for record in joined.execute_and_collect()]

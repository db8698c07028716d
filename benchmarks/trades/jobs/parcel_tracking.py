"""Logistics: each parcel's scans as a state machine, with a timer for the promised delivery."""

import json
import logging
from datetime import UTC, datetime
from enum import Enum

from common import START, read, run, text_sink

from headrace.common import Duration, Types, WatermarkStrategy
from headrace.common.watermark_strategy import TimestampAssigner
from headrace.datastream import KeyedProcessFunction, OutputTag, RuntimeContext
from headrace.datastream.state import ValueStateDescriptor

logger = logging.getLogger(__name__)
OVERDUE = OutputTag("overdue", Types.STRING())
PROMISE_MS = 10 * 60 * 1000


class Status(Enum):
    CREATED = "created"
    SORTED = "sorted"
    LOADED = "loaded"
    DELIVERED = "delivered"


def sample(count, random):
    open_parcels = []
    for i in range(count):
        if len(open_parcels) < 2000:
            open_parcels.append([f"PX{i:09d}", 0])
        at = random.randrange(len(open_parcels))
        parcel = open_parcels[at]
        when = datetime.fromtimestamp((START + i * 50) / 1000, UTC)
        scan = {
            "parcel": parcel[0],
            "status": list(Status)[parcel[1]].value,
            "depot": random.choice(["LEJ", "CGN", "MAD", "LYS", "MXP"]),
            "time": when.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        }
        yield json.dumps(scan)[: 30 if random.random() < 0.002 else None]
        parcel[1] += 1
        if parcel[1] == 4 or random.random() < 0.01:
            open_parcels[at] = open_parcels[-1]
            open_parcels.pop()


def parse_scan(line):
    try:
        scan = json.loads(line)
        moment = datetime.fromisoformat(scan["time"].replace("Z", "+00:00"))
        scan["ts"] = int(moment.timestamp() * 1000)
        return scan
    except (json.JSONDecodeError, KeyError) as e:
        logger.debug(f"Skipping a bad scan: {e}")
        return None


class ScanTime(TimestampAssigner):
    def extract_timestamp(self, value, record_timestamp):
        return value["ts"]


class Journey(KeyedProcessFunction):
    def __init__(self):
        self.state = None

    def open(self, runtime_context: RuntimeContext):
        descriptor = ValueStateDescriptor("journey", Types.PICKLED_BYTE_ARRAY())
        self.state = runtime_context.get_state(descriptor)

    def process_element(self, scan, ctx):
        status = Status(scan["status"])
        journey = self.state.value()
        if journey is None:
            journey = {"first": scan["ts"], "depots": [], "delivered": None}
            ctx.timer_service().register_event_time_timer(scan["ts"] + PROMISE_MS)
        elif scan["ts"] > journey["first"] + PROMISE_MS:
            return
        if status is not Status.CREATED and not journey["depots"]:
            ctx.timer_service().delete_event_time_timer(scan["ts"] + PROMISE_MS)
            return
        journey["depots"].append(scan["depot"])
        if status == Status.DELIVERED:
            journey["delivered"] = scan["ts"]
            yield json.dumps(
                {
                    "parcel": ctx.get_current_key(),
                    "route": " > ".join(journey["depots"]),
                    "minutes": round((scan["ts"] - journey["first"]) / 60000, 1),
                    "status": status.name,
                }
            )
        self.state.update(journey)

    def on_timer(self, timestamp, ctx):
        journey = self.state.value()
        if journey and journey["delivered"] is None:
            yield OVERDUE, f"{ctx.get_current_key()} last seen at {journey['depots'][-1]}"
        self.state.clear()


def parcel_tracking(env):
    marks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(5))
    journeys = (
        read(env)
        .map(parse_scan)
        .filter(lambda scan: scan is not None)
        .assign_timestamps_and_watermarks(marks.with_timestamp_assigner(ScanTime()))
        .key_by(lambda scan: scan["parcel"], key_type=Types.STRING())
        .process(Journey(), output_type=Types.STRING())
    )
    journeys.sink_to(text_sink("delivered"))
    journeys.get_side_output(OVERDUE).sink_to(text_sink("overdue"))


if __name__ == "__main__":
    run(parcel_tracking)

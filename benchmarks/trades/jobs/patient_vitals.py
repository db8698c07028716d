"""Health: an early-warning score from each patient's last readings, under a pseudonym."""

import hashlib
import json
import statistics

from common import START, read, run, text_sink

from headrace.common import Types
from headrace.datastream import KeyedProcessFunction, MapFunction
from headrace.datastream.state import ListStateDescriptor

LIMITS = {"pulse": (50, 110), "spo2": (93, 100), "temp": (36.0, 38.2)}


def sample(count, random):
    for i in range(count):
        vitals = {
            "pulse": int(random.gauss(80, 16)),
            "spo2": min(100, int(random.gauss(97, 2))),
            "temp": round(random.gauss(37, 0.6), 1) if random.random() < 0.9 else None,
        }
        patient = f"MRN{random.randrange(3000):07d}"
        yield json.dumps({"patient": patient, "ts": START + i * 20, "vitals": vitals})


class Score(MapFunction):
    def map(self, value):
        reading = json.loads(value)
        flags = []
        for name, (low, high) in LIMITS.items():
            measured = reading["vitals"].get(name)
            if measured is not None and not low <= measured <= high:
                flags.append(name.upper())
        reading["flags"] = flags
        return reading


class Trend(KeyedProcessFunction):
    def __init__(self, size=10):
        self.size = size

    def open(self, runtime_context):
        self.pulses = runtime_context.get_list_state(ListStateDescriptor("pulses", Types.INT()))

    def process_element(self, value, ctx):
        history = list(self.pulses.get())
        pulse = value["vitals"]["pulse"]
        if len(history) >= 5:
            mean, spread = statistics.mean(history), statistics.pstdev(history)
            z = (pulse - mean) / spread if spread > 0 else 0.0
            if abs(z) > 2.5 or len(value["flags"]) > 1:
                alert = {
                    "subject": hashlib.sha256(value["patient"].encode("utf-8")).hexdigest()[:12],
                    "z": round(z, 2),
                    "median": statistics.median(history),
                    "flags": value["flags"],
                    "severity": "HIGH" if value["flags"] else "LOW",
                }
                yield json.dumps(alert, sort_keys=True)
        self.pulses.update([*history, pulse][-self.size :])


def patient_vitals(env):
    readings = read(env).map(Score()).key_by(lambda r: r["patient"])
    readings.process(Trend(), Types.STRING()).sink_to(text_sink("alerts"))


if __name__ == "__main__":
    run(patient_vitals)

"""Farming: probes of two makes are merged and smoothed, and valves open for dry fields."""

import json
import time
from types import SimpleNamespace

from common import START, read, run, text_sink

from headrace.common import Types
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import ValueStateDescriptor


def sample(count, random):
    for i in range(count):
        field, moisture = random.randrange(600), round(random.uniform(10, 45), 1)
        if i % 3:
            probe = {"field": f"F{field}", "moisture": moisture, "at": START // 1000 + i}
            yield json.dumps(probe)
        else:
            yield f"<probe field='{field}' vwc='{moisture / 100:.3f}' t='{START // 1000 + i}'/>"


def from_json(line):
    probe = json.loads(line, object_hook=lambda fields: SimpleNamespace(**fields))
    return probe.field, probe.moisture, probe.at


def from_markup(line):
    def attribute(name):
        start = line.index(f"{name}='") + len(name) + 2
        return line[start : line.index("'", start)]

    return "F" + attribute("field"), float(attribute("vwc")) * 100, int(attribute(" t"))


class Valve(KeyedProcessFunction):
    def open(self, runtime_context):
        recent = ValueStateDescriptor("recent", Types.LIST(Types.DOUBLE()))
        self.recent = runtime_context.get_state(recent)

    def process_element(self, value, ctx):
        field, moisture, at = value
        recent = self.recent.value() or []
        recent.append(moisture)
        del recent[:-5]
        self.recent.update(recent)
        smooth = sum(w * m for w, m in enumerate(recent, 1)) / sum(range(len(recent) + 1))
        if smooth < 22:
            stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at))
            yield f"{stamp},{field},OPEN,{smooth:.{1 if smooth > 20 else 2}f}"


def field_irrigation(env):
    lines = read(env)
    markup = lines.filter(lambda line: line[0] == "<").map(from_markup)
    probes = lines.filter(lambda line: line[0] == "{").map(from_json).union(markup)
    keyed = probes.key_by(lambda probe: (probe[0], probe[2] % 3 == 0))
    keyed.process(Valve(), Types.STRING()).sink_to(text_sink("valves"))


if __name__ == "__main__":
    run(field_irrigation)

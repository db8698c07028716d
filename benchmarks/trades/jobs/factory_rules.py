"""Manufacturing: machines' readings are checked against rules that arrive by broadcast."""

import json
import operator

from common import START, read, run, text_sink

from headrace.common import Types
from headrace.datastream import KeyedBroadcastProcessFunction
from headrace.datastream.state import ListStateDescriptor, MapStateDescriptor

RULES = MapStateDescriptor("rules", Types.STRING(), Types.PICKLED_BYTE_ARRAY())
OPERATORS = {">": operator.gt, "<": operator.lt, ">=": operator.ge}
RULE_BOOK = [
    {"id": "overheat", "metric": "temperature", "op": ">", "limit": 88.0},
    {"id": "shaking", "metric": "vibration", "op": ">=", "limit": 6.5},
    {"id": "leak", "metric": "pressure", "op": "<", "limit": 2.2},
]


def sample(count, random):
    for i in range(count):
        metrics = {
            "temperature": round(random.gauss(70, 10), 1),
            "vibration": round(random.expovariate(0.5), 2),
            "pressure": round(random.gauss(4, 1), 2),
        }
        yield json.dumps({"machine": f"m-{random.randrange(400)}", "ts": START + i, **metrics})


class ApplyRules(KeyedBroadcastProcessFunction):
    """Readings wait in state until all the rules are there, or the input ends."""

    def open(self, runtime_context):
        waiting = ListStateDescriptor("waiting", Types.PICKLED_BYTE_ARRAY())
        self.waiting = runtime_context.get_list_state(waiting)

    def process_broadcast_element(self, rule, ctx):
        ctx.get_broadcast_state(RULES).put(rule["id"], rule)

    def process_element(self, reading, ctx):
        rules = ctx.get_broadcast_state(RULES)
        if not rules.contains("leak"):
            self.waiting.add(reading)
            ctx.timer_service().register_event_time_timer(START * 2)
            return
        yield from self.check(reading, rules)

    def on_timer(self, timestamp, ctx):
        for reading in self.waiting.get():
            yield from self.check(reading, ctx.get_broadcast_state(RULES))
        self.waiting.clear()

    @staticmethod
    def check(reading, rules):
        for name, rule in rules.items():
            value = reading.get(rule["metric"])
            if value is not None and OPERATORS[rule["op"]](value, rule["limit"]):
                yield json.dumps({**reading, "rule": name, "excess": abs(value - rule["limit"])})


def factory_rules(env):
    rules = env.from_collection(RULE_BOOK).broadcast(RULES)
    readings = read(env).map(json.loads).key_by(lambda reading: reading["machine"])
    readings.connect(rules).process(ApplyRules(), Types.STRING()).sink_to(text_sink("alarms"))


if __name__ == "__main__":
    run(factory_rules)

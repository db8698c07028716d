"""Security: addresses from outside that fail to log in as many users within a minute."""

import ipaddress
import json
import re

from common import START, read, run, text_sink

from headrace.common import Time, Types
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import MapStateDescriptor, StateTtlConfig

PAIR = re.compile(r'(\w+)=("[^"]*"|\S+)')
OFFICE = ipaddress.ip_network("198.51.100.0/25")


def sample(count, random):
    for i in range(count):
        net = random.choice(["10.1.2", "198.51.100", "203.0.113", "192.0.2"])
        result = random.choice(["ok", "ok", "denied"])
        yield (
            f"ts={START + i * 15} src={net}.{random.randrange(256)} user=u{random.randrange(500)} "
            f'result={result} msg="password check for ssh2"'
        )


def parse(line):
    return {key: value.strip('"') for key, value in PAIR.findall(line)}


def is_suspect(event):
    return event["result"] != "ok" and ipaddress.ip_address(event["src"]) not in OFFICE


class Spraying(KeyedProcessFunction):
    def open(self, runtime_context):
        descriptor = MapStateDescriptor("tried", Types.STRING(), Types.LONG())
        descriptor.enable_time_to_live(StateTtlConfig.new_builder(Time.days(1)).build())
        self.tried = runtime_context.get_map_state(descriptor)

    def process_element(self, event, ctx):
        now = int(event["ts"])
        self.tried.put(event["user"], now)
        for user in [user for user, at in self.tried.items() if at < now - 60_000]:
            self.tried.remove(user)
        users = sorted(self.tried.keys())
        if len(users) >= 4:
            yield json.dumps({"alert": "spraying", "src": event["src"], "users": users})


def login_attacks(env):
    suspects = read(env).map(parse).filter(is_suspect).key_by(lambda event: event["src"])
    suspects.process(Spraying(), Types.STRING()).sink_to(text_sink("alerts"))


if __name__ == "__main__":
    run(login_attacks)

"""Games: a summary of each player's session, from dataclasses in session windows."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field

from common import START, read, run, text_sink

from headrace.common import Time, Types, WatermarkStrategy
from headrace.datastream import ProcessWindowFunction
from headrace.datastream.window import EventTimeSessionWindows


@dataclass
class GameEvent:
    player: str
    action: str
    level: int
    points: int
    ts: int
    items: list[str] = field(default_factory=list)

    @classmethod
    def from_json(cls, text):
        return cls(**json.loads(text))


@dataclass
class Summary:
    player: str
    seconds: float
    score: int
    top_level: int
    favourite: str
    loot: list[str]


def sample(count, random):
    for i in range(count):
        event = {
            "player": f"player_{i // 40 + random.randrange(300)}",
            "action": random.choice(["jump", "shoot", "shoot", "loot", "die", "heal"]),
            "level": random.randrange(1, 40),
            "points": random.randrange(500),
            "ts": START + i * 10,
        }
        if event["action"] == "loot":
            event["items"] = random.sample(["sword", "gem", "key", "map", "bow"], 2)
        yield json.dumps(event)


class Summarize(ProcessWindowFunction):
    def process(self, key, context, elements):
        events = sorted(elements, key=lambda e: e.ts)
        actions = Counter(e.action for e in events)
        yield Summary(
            player=key,
            seconds=(events[-1].ts - events[0].ts) / 1000,
            score=sum(e.points for e in events if e.action != "die"),
            top_level=max(e.level for e in events),
            favourite=actions.most_common(1)[0][0],
            loot=sorted({item for e in events for item in e.items}),
        )


def game_sessions(env):
    marks = WatermarkStrategy.for_monotonous_timestamps()
    (
        read(env)
        .map(GameEvent.from_json)
        .assign_timestamps_and_watermarks(marks.with_timestamp_assigner(lambda e, _: e.ts))
        .key_by(lambda e: e.player)
        .window(EventTimeSessionWindows.with_gap(Time.seconds(8)))
        .process(Summarize())
        .map(lambda summary: json.dumps(asdict(summary)), output_type=Types.STRING())
        .sink_to(text_sink("sessions"))
    )


if __name__ == "__main__":
    run(game_sessions)

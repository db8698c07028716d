"""Sport: each league's ratings after every match, and its leaders whenever they change."""

import heapq
import json

from common import read, run

from headrace.common import Types
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import ValueStateDescriptor


def sample(count, random):
    for _ in range(count):
        home, away = random.sample(range(16), 2)
        score = f"{random.randrange(5)}:{random.randrange(4)}"
        match = {"league": random.randrange(500), "teams": [f"T{home}", f"T{away}"], "score": score}
        yield json.dumps(match)


def expected(own, other):
    return 1 / (1 + 10 ** ((other - own) / 400))


class Ratings(KeyedProcessFunction):
    K = 24

    def open(self, runtime_context):
        ratings = ValueStateDescriptor("ratings", Types.MAP(Types.STRING(), Types.DOUBLE()))
        self.ratings = runtime_context.get_state(ratings)
        leaders = ValueStateDescriptor("leaders", Types.PICKLED_BYTE_ARRAY())
        self.leaders = runtime_context.get_state(leaders)

    def process_element(self, match, ctx):
        ratings = self.ratings.value() or {}
        home, away = match["teams"]
        scored, conceded = map(int, match["score"].split(":"))
        result = {1: 1.0, 0: 0.5, -1: 0.0}[(scored > conceded) - (scored < conceded)]
        for team in (home, away):
            if team not in ratings:
                ratings[team] = 1500.0
        change = self.K * (result - expected(ratings[home], ratings[away]))
        ratings[home] += change
        ratings[away] -= change
        self.ratings.update(ratings)
        leaders = tuple(heapq.nlargest(3, ratings, key=ratings.get))
        if leaders != self.leaders.value():
            self.leaders.update(leaders)
            yield {"league": match["league"], "top": [(t, round(ratings[t])) for t in leaders]}


def match_ratings(env):
    read(env).map(json.loads).key_by(lambda match: match["league"]).process(Ratings()).print()


if __name__ == "__main__":
    run(match_ratings)

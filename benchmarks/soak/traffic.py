"""Events from users who keep changing, and what the job must make of them."""

import random
import threading
import time
from collections import defaultdict

DISORDER_MS, GAP_MS, REACH_MS, WINDOW_MS = 200, 4000, 3000, 5000
PARTITIONS = 4
_ACTIVE_USERS = 2000
_NEW_USER_MS = 10


class Traffic:
    def __init__(self, broker, rate, seed):
        self.topic = broker.new_topic(PARTITIONS)
        self.count = 0
        self._by_user = defaultdict(list)
        self._producer = broker.producer()
        self._errors = []
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._feed, args=[rate, seed], daemon=True)
        self._thread.start()

    def _send(self, partition, user, timestamp, number):
        self._producer.produce(
            self.topic,
            f"{user},{timestamp},{number}",
            partition=partition,
            timestamp=timestamp,
            on_delivery=lambda error, _: error and self._errors.append(error),
        )

    def _feed(self, rate, seed):
        rng, began, first_ms = random.Random(seed), time.monotonic(), int(time.time() * 1000)
        while not self._is_over.wait(0.02):
            while self.count < (time.monotonic() - began) * rate:
                now = first_ms + self.count * 1000 // rate
                user = now // _NEW_USER_MS + rng.randrange(_ACTIVE_USERS)
                timestamp = now - rng.randrange(DISORDER_MS)
                self._send(rng.randrange(PARTITIONS), user, timestamp, self.count)
                self._by_user[user].append((timestamp, self.count))
                self.count += 1
            self._producer.poll(0)
        for partition in range(PARTITIONS):  # ends every session but its own
            self._send(partition, -1, now + 10 * GAP_MS, 0)

    def end(self):
        self._is_over.set()
        self._thread.join()
        if self._producer.flush(120) or self._errors:
            raise RuntimeError(f"the input did not reach the broker: {self._errors[:1]}")

    def sessions(self):
        for user, events in self._by_user.items():
            sessions = []
            for event in sorted(events):
                if not sessions or event[0] - sessions[-1][-1][0] > GAP_MS:
                    sessions.append([])
                sessions[-1].append(event)
            for each in sessions:
                yield f"{user},{each[0][0]},{len(each)},{sum(number for _, number in each)}"

    def pairs(self):
        for events in self._by_user.values():
            for time_of_even, even in events:
                for time_of_odd, odd in events:
                    if even % 2 < odd % 2 and 0 <= time_of_odd - time_of_even <= REACH_MS:
                        yield f"{even},{odd}"

    def totals(self):
        windows = defaultdict(list)
        for user, events in self._by_user.items():
            for event in events:
                windows[user, event[0] // WINDOW_MS].append(event)
        for (user, _), each in windows.items():
            yield f"{user},{min(each)[0]},{len(each)},{sum(number for _, number in each)}"

"""Simulated time, and the processes that take turns in it."""

import heapq
import itertools
import math
import random

from headrace._engine.core.clock import Clock


class Killed(BaseException):
    """The process that is running has just died."""


class Violation(BaseException):
    """A promise was broken. It is no Exception, so that the engine cannot handle it."""


class Process:
    """`on_death` is called when it is killed from outside."""

    def __init__(self, name, on_death=lambda: None):
        self.name = name
        self.on_death = on_death
        self.is_alive = True
        self.is_paused = False
        self.postponed = []

    def kill(self):
        if self.is_alive:
            self.is_alive = False
            self.on_death()


class World(Clock):
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.now = 0.0
        self.running = None
        self.verbose = False
        self._events = []
        self._order = itertools.count()

    def monotonic(self):
        self.now += 0.00005  # work takes time, so steps end in the middle of batches
        return self.now

    def now_ms(self):
        return 1_700_000_000_000 + math.floor(self.now * 1000)

    def note(self, text):
        if self.verbose:
            print(f"{self.now:9.4f} {text}")

    def at(self, time, process, action):
        heapq.heappush(self._events, (time, next(self._order), process, action))

    def run(self, until, is_done=lambda: False):
        """May be called from inside an action, whose process then stands still where it is."""
        outer = self.running
        while self._events and self._events[0][0] <= until and not is_done():
            time, _, process, action = event = heapq.heappop(self._events)
            self.now = max(self.now, time)
            if process.is_paused:
                process.postponed.append(event)
            elif process.is_alive:
                self.call(process, action)
        self.running = outer

    def call(self, process, action):
        outer, self.running = self.running, process
        try:
            action()
        except Killed:
            if process.is_alive:
                raise
        finally:
            self.running = outer

    def resume(self, process):
        process.is_paused = False
        while process.postponed:
            heapq.heappush(self._events, process.postponed.pop())


class Pipe:
    """Delivers in order, each message after a delay of its own."""

    def __init__(self, world, receiver, delay):
        self._world = world
        self._receiver = receiver
        self._delay = delay
        self._last = 0.0

    def send(self, action):
        self._last = max(self._last, self._world.now + self._delay())
        self._world.at(self._last, self._receiver, action)


class Alarm:
    """Calls `action` at the earliest time that has been asked for."""

    def __init__(self, world, process, action):
        self._world = world
        self._process = process
        self._action = action
        self._due = math.inf

    def set(self, time):
        time = max(time, self._world.now)
        if time < self._due:
            self._due = time
            self._world.at(time, self._process, lambda: self._ring(time))

    def _ring(self, time):
        if time == self._due:
            self._due = math.inf
            self._action()

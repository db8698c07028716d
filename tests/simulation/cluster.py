"""One owner of the job: a supervisor and its workers, each a simulated process."""

import pickle
import random
from collections import deque
from functools import partial

from headrace._engine.checkpoint.store import Submission
from headrace._engine.protocol.messages import Complete, Failure, Shutdown
from headrace._engine.supervisor.background import Lane
from headrace._engine.supervisor.supervisor import Supervisor
from headrace._engine.worker.worker import Worker
from simulation.world import Alarm, Pipe, Process


class _Host:
    def __init__(self, owner, deployment, peers):
        self.clock = world = owner.world
        self.process = Process(f"worker {deployment.worker} of {owner.process.name}", self._died)
        self.worker = Worker(deployment, self)
        self.mail = Pipe(world, self.process, owner.faults.delay)
        self._owner = owner
        self._attempt = deployment.attempt.number
        self._peers = peers
        self._sockets = {}
        self._reports = Pipe(world, owner.process, owner.faults.delay)
        self._background = Pipe(world, self.process, owner.faults.delay)
        self._alarm = Alarm(world, self.process, self._step)
        self._alarm.set(world.now + owner.faults.delay())

    def report(self, message):
        if self.process.is_alive:
            self._reports.send(partial(self._owner.handle, (self._attempt, message)))

    def send(self, worker, frame):
        peer = self._peers[worker]
        if worker not in self._sockets:
            self._sockets[worker] = Pipe(self.clock, peer.process, self._owner.faults.delay)
        buffers = []  # as between real workers, native rows travel beside the pickle
        data = pickle.dumps(frame, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
        arrived = pickle.loads(data, buffers=[bytearray(each) for each in buffers])
        self._sockets[worker].send(partial(peer.receive, arrived))

    def receive(self, frame):
        self.worker.receive(frame)
        self.wake()

    def in_background(self, work):
        self._background.send(work)

    def wake(self):
        self._alarm.set(self.clock.now)

    def shut_down(self):
        self.worker.post(Shutdown())
        self._step()

    def _step(self):
        if not self.worker.is_over:
            seconds = self.worker.step()
            self._alarm.set(self.clock.now + seconds)

    def _died(self):
        failure = Failure("a worker was killed (injected)")
        self._reports.send(partial(self._owner.handle, (self._attempt, failure)))


class Owner:
    """Also the supervisor's executor and lanes. `faults` chooses delays, losses and tiers."""

    def __init__(self, name, world, faults, on_report):
        self.world = world
        self.faults = faults
        self.process = Process(name, self._kill_workers)
        self.supervisor = None
        self.hosts = []
        self._on_report = on_report
        self._alarm = Alarm(world, self.process, self._tick)
        self._lanes = {lane: (Pipe(world, self.process, faults.delay), deque()) for lane in Lane}

    @property
    def processes(self):
        return [self.process, *(host.process for host in self.hosts)]

    @property
    def is_running(self):
        return self.process.is_alive and not (self.supervisor and self.supervisor.outcome)

    def open(self, job):
        rng = random.Random(self.world.rng.random())
        self.supervisor = Supervisor(
            job.plan, job.serializer, self, self, self.world, rng, Submission()
        )
        self._alarm.set(self.world.now)

    def request(self, request):
        self.world.at(self.world.now, self.process, partial(self.handle, request))

    def handle(self, event):
        if self.supervisor:
            self._on_report(self, event)
            self.supervisor.handle(event)
            self._tick()

    def _tick(self):
        if not self.supervisor.outcome:
            self._alarm.set(self.supervisor.tick())

    def _kill_workers(self):
        for host in self.hosts:
            host.process.is_alive = False

    def start(self, deployments):
        self.hosts = []
        deployments = [pickle.loads(pickle.dumps(each)) for each in deployments]
        self.hosts += [_Host(self, deployment, self.hosts) for deployment in deployments]
        self.faults.choose_tiers(deployments, self.processes[1:])

    def send(self, worker, message):
        self.world.note(f"{self.process.name} to worker {worker}: {message}")
        if not (isinstance(message, Complete) and not message.is_last and self.faults.loses()):
            host = self.hosts[worker]
            host.mail.send(partial(host.worker.post, message))

    def submit(self, lane, work):
        pipe, waiting = self._lanes[lane]
        waiting.append(work)
        pipe.send(partial(self._work_on, waiting))

    def wait_for(self, lane):
        waiting = self._lanes[lane][1]
        while waiting:
            self._work_on(waiting)

    def _work_on(self, waiting):
        if waiting:
            done = waiting.popleft()()
            self.world.at(
                self.world.now + self.faults.delay(), self.process, partial(self.handle, done)
            )

    def stuck(self):
        return []

    def stop(self, grace_seconds):
        for host in self.hosts:
            if host.process.is_alive and not host.process.is_paused:
                self.world.call(host.process, host.shut_down)
        self._kill_workers()
        self.hosts = []

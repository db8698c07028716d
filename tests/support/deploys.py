"""Deploys versions of a job, one after the other, over one growing input.

A version is Python text. Each is checked as `headrace check` would, and then runs in this process
until it has caught up. The check must agree with the start.
"""

import itertools
import json
import linecache
import sys
import types
from pathlib import Path

from headrace._engine.plan.planner import plan_job
from headrace.datastream.connectors.base import Sink, SinkWriter, Source
from headrace.errors import JobExecutionError, RestoreError
from support.jobs import new_env

PRELUDE = """
from dataclasses import dataclass, field
from typing import NamedTuple
from headrace.common import Time, Types, WatermarkStrategy
from headrace.datastream import *
from headrace.datastream.state import *
from headrace.datastream.window import *
from support.scripted import after_each_record
ANY = Types.PICKLED_BYTE_ARRAY()
"""
_NUMBERS = itertools.count()


class Topic(Source):
    def __init__(self, path):
        self._path = str(path)

    def is_bounded(self):
        return False

    def read(self, split, position):
        records = json.loads(Path(self._path).read_text())
        yield records[position or 0 :], len(records)
        while True:
            yield [], len(records)


class Output(Sink):
    """Publishes the text of each record when a checkpoint completes."""

    def __init__(self, folder, name):
        self._folder, self._name = str(folder), name

    def get_location(self):
        return f"the output {self._name}"

    def create_writer(self, context):
        return _Writer(context.get_writer_id())

    def commit(self, committable):
        name, lines = committable
        Path(self._folder, name).write_text(json.dumps([self._name, lines]))


class _Writer(SinkWriter):
    def __init__(self, writer_id):
        self._writer_id, self._lines = writer_id, []

    def write(self, record, timestamp):
        self._lines.append(str(record))

    def prepare_commit(self, checkpoint_id, is_last):
        lines, self._lines = self._lines, []
        return [(f"{self._writer_id}-{checkpoint_id}", lines)] if lines else []


class Refused(Exception):
    pass


class Deploys:
    """A version's text has `env`, `events` for the input, `topic()` and `out(stream, name)`."""

    def __init__(self, folder, settings=None):
        self.folder = Path(folder)
        (self.folder / "out").mkdir()
        self._settings = settings or {}
        self._records = []
        self.check = None
        self.outputs = {}
        """What the last run has published, by the name of the output."""

    def run(self, text, records=(), *, drop=(), keep=(), settings=None, parallelism=1, late=False):
        """Returns all that it publishes, sorted. `late` says that only the start can refuse it."""
        from headrace._engine.harness.check import check_job  # a release writes fixtures without

        self._records += records
        (self.folder / "in").write_text(json.dumps(self._records))
        keys = {
            "execution.checkpointing.dir": self.folder / "checkpoints",
            "execution.catch-up": True,
            "execution.state-recovery.drop": ";".join(drop),
            "execution.state-recovery.keep": ";".join(keep),
            "restart-strategy.type": "none",
        }
        env = new_env(keys | self._settings | (settings or {}), parallelism)
        before = set((self.folder / "out").iterdir())
        try:
            self.build(text, env)
            self.check = check_job(plan_job("job", env._nodes, env._settings)[0])
            env.execute("job")
        except (RestoreError, JobExecutionError) as error:
            if not isinstance(error, RestoreError) and "RestoreError" not in str(error):
                raise
            assert self.check.is_refused != late, (error, self.check.reports)
            assert set((self.folder / "out").iterdir()) == before, "it has published"
            raise Refused(str(error)) from None
        finally:
            sys.modules.pop("version", None)
        assert not self.check.is_refused, self.check.reports
        self.outputs = {}
        for path in set((self.folder / "out").iterdir()) - before:
            name, lines = json.loads(path.read_text())
            self.outputs[name] = sorted([*self.outputs.get(name, ()), *lines])
        return sorted(line for lines in self.outputs.values() for line in lines)

    def verdicts(self):
        """Those of the last check, by the operator's name."""
        return {report.name: report.verdict for report in self.check.reports}

    def build(self, text, env):
        module = sys.modules["version"] = types.ModuleType("version")
        module.__file__, module.env = "version.py", env  # so it travels as a script does
        module.topic = lambda: Topic(self.folder / "in")
        module.out = lambda stream, name="out": stream.sink_to(Output(self.folder / "out", name))
        source = (
            f"{PRELUDE}events = env.from_source(topic(), WatermarkStrategy.no_watermarks(), 'in')\n"
            f"{text}\n"
        )
        name = f"<version {next(_NUMBERS)}>"
        linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
        exec(compile(source, name, "exec"), vars(module))

"""Generated programs on both tiers. A case is one result that is compared.

There are two generators. `support.programs` makes single functions, and `support.pipelines` makes
jobs of several operators, with classes of their own and shared objects.

For a long run:  PYTHONPATH=tests python -m support.differential --cases 100000 --seed 1
"""

import argparse
import importlib.util
import logging
import random
import re
import sys
import tempfile
import traceback
import warnings
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from itertools import count, zip_longest
from pathlib import Path
from unittest import mock

from headrace.datastream.connectors.base import Sink, SinkWriter
from headrace.errors import JobExecutionError
from support import pipelines, programs
from support.jobs import new_env
from support.tiers import compiling_once, native_chains, sampled

PROGRAMS_A_JOB, RECORDS_A_JOB = 8, 100
SAMPLED_RECORDS = 10
_WRITTEN = defaultdict(list)


_ADDRESS = re.compile(r"0x[0-9a-f]{6,}")
_ATOMS = int, float, str, bytes


def described(value, depth=0):
    """Text that differs wherever two values do. It calls none of their own special methods."""
    cls = type(value)
    if depth > 12:
        return "..."
    if cls in (bool, int, float, bytes, type(None)):
        return repr(value)
    if cls is str:
        return _ADDRESS.sub("", repr(value)) if "0x" in value else repr(value)
    if issubclass(cls, Enum):
        return f"{cls.__name__}({vars(value)['_value_']!r})"
    if issubclass(cls, _ATOMS):
        return f"{cls.__name__}({_ADDRESS.sub('', _text_of_atom(value))})"
    if issubclass(cls, dict):
        parts = [part for pair in dict.items(value) for part in pair]
    elif issubclass(cls, list):
        parts = list.copy(value)
    elif issubclass(cls, tuple):
        parts = list(tuple.__iter__(value))
    elif not cls.__module__.startswith("generated") or issubclass(cls, type):
        return _ADDRESS.sub("", ascii(value))
    elif cls.__dictoffset__:
        parts = list(object.__getattribute__(value, "__dict__").items())
    else:
        parts = [getattr(value, name, None) for name in cls.__slots__]
    return f"{cls.__name__}({', '.join([described(each, depth + 1) for each in parts])})"


def _text_of_atom(value):
    if issubclass(type(value), int):
        return int.__repr__(value)
    return str.__repr__(value) if issubclass(type(value), str) else repr(value)


def _note(entry):
    page, record = entry.args
    try:
        _WRITTEN[page].append(described(record))
    except ValueError:
        _WRITTEN[page].append("an integer too long to show")


# The effect analysis knows that logging leaves a record as it is. It cannot tell that of
# `described`, and for such a sink the compiler would take fewer of the liberties under test.
_PAGES = logging.Logger("pages")
_PAGES.addFilter(_note)


class _Page(Sink, SinkWriter):
    def __init__(self, name):
        self.page = name

    def create_writer(self, context):
        return self

    def write(self, record, timestamp):
        _PAGES.info("%s %s", self.page, record)


class _BundledPage(_Page):
    """Passes for a bundled sink, which unlike a user's does not count as a side effect."""

    __module__ = Sink.__module__

    def __reduce__(self):
        return _page, (self.page, True)


def _page(name, is_bundled):
    return (_BundledPage if is_bundled else _Page)(name)


@dataclass
class Tally:
    programs: set = field(default_factory=set)
    cases: int = 0
    calls: int = 0
    """Records times operators, which is about how often the programs were called."""
    native: int = 0
    """The calls that native code finished."""
    errors: int = 0
    """The cases that ended in the program's outermost `except`."""
    refusals: Counter = field(default_factory=Counter)
    failures: list = field(default_factory=list)
    """The errors of the jobs that failed, and did so alike on both tiers."""
    differences: list = field(default_factory=list)

    def __str__(self):
        return (
            f"{self.cases:,} cases, of {len(self.programs):,} programs: "
            f"{self.native / self.calls:.1%} of calls were native, "
            f"{self.errors / max(self.cases, 1):.1%} raised, "
            f"{len(self.failures)} jobs failed alike, {len(self.differences)} programs differ"
        )


@contextmanager
def module_of(text, is_imported):
    """From a file, since the compiler needs the source. Workers import it or get a copy."""
    name = "generated_module" if is_imported else "generated_script"
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore"),
        mock.patch.object(sys, "path", [*sys.path, *[folder] * is_imported]),
    ):
        path = Path(folder, f"{name}.py")
        path.write_text(text, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(name, path)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
            yield module
        finally:
            del sys.modules[name]


@dataclass
class Outcome:
    pages: dict
    error: str | None
    chains: list


def _show(stream, name, is_bundled=True):
    stream.sink_to(_page(name, is_bundled))


def run(tier, text, build, is_imported):
    """`build` gets an environment, a fresh module of this text, and a function that adds a sink."""
    env = new_env({"execution.native-tier": tier})
    _WRITTEN.clear()
    with module_of(text, is_imported) as module, native_chains() as chains:
        build(env, module, _show)
        try:
            with compiling_once(SAMPLED_RECORDS):
                env.execute("differential")
        except JobExecutionError as failure:
            return Outcome({}, _ADDRESS.sub("", str(failure).splitlines()[0]), chains)
    return Outcome(dict(_WRITTEN), None, chains)


def differences(text, build, tally, is_imported=True):
    """The first on each page: its name, the result's number, and the result on each tier."""
    expected = run("off", text, build, is_imported)
    try:
        found = run("always", text, build, is_imported)
    except Exception:
        return [("the job", 0, expected.error, traceback.format_exc())]
    if expected.error != found.error:
        return [("the job", 0, expected.error, found.error)]
    for chain in found.chains:
        for part, stage in chain.stages.items():
            if hasattr(part, "operator"):
                tally.native += max(stage.calls - stage.interpreted, 0)
                tally.refusals.update(site.reason for site in stage.side_exits.elements())
        for part, site in chain.plan.verdicts.items():
            if hasattr(part, "operator") and part.operator.kind != "sink":
                tally.refusals[f"never compiled: {site.reason}"] += chain.records
    tally.failures += [expected.error] if expected.error else []
    firsts = []
    for name in {**expected.pages, **found.pages}:
        ours, theirs = expected.pages.get(name, []), found.pages.get(name, [])
        tally.cases += len(ours)
        tally.errors += sum(each.endswith(("Error'", "Exception'")) for each in ours)
        pairs = enumerate(zip_longest(ours, theirs))
        firsts += [(name, n, *pair) for n, pair in pairs if pair[0] != pair[1]][:1]
    return firsts


def _report(title, text, expected, found):
    return f"{title}:\n{text}\ninterpreter: {expected!a}\nnative:      {found!a}"


def compare_functions(seed, tally):
    """One job, with a branch for each program."""
    chance = random.Random(seed)
    texts = {f"p{n}": programs.program(chance, f"p{n}") for n in range(PROGRAMS_A_JOB)}
    records = [programs.record(chance) for _ in range(RECORDS_A_JOB)]
    tally.programs |= {hash(text.replace(name, "")) for name, text in texts.items()}
    tally.calls += len(records) * len(texts)

    def build(env, module, show):
        source = sampled(env, records, SAMPLED_RECORDS)
        keyed = source.key_by(lambda record: record[0])
        for name in texts:
            made = getattr(module, name)
            stream = keyed.process(made()) if isinstance(made, type) else source.map(made)
            show(stream.name(name), name)

    module = "\n".join([programs.PRELUDE, *texts.values()])
    for name, number, *results in differences(module, build, tally, is_imported=False):
        text = texts.get(name, "")
        text += f"record: {records[number]!a}" if text.startswith("def") else ""
        tally.differences.append(_report(f"functions {seed}, result {number}", text, *results))


def compare_pipeline(seed, tally):
    chance = random.Random(seed)
    job = pipelines.Job(chance)
    numbers = [chance.randrange(240) for _ in range(RECORDS_A_JOB)]
    is_bundled = chance.random() < 0.7
    tally.programs.add(hash(job.text))
    tally.calls += len(numbers) * job.operators

    def build(env, module, show):
        names = (f"sink {number}" for number in count())
        source = sampled(env, numbers, SAMPLED_RECORDS)
        module.build(source, lambda stream: show(stream, next(names), is_bundled))

    for name, number, *results in differences(pipelines.PRELUDE + job.text, build, tally)[:1]:
        title = f"pipeline {seed} ({', '.join(job.themes)}), result {number} of {name}"
        tally.differences.append(_report(title, job.text, *results))


GENERATORS = {"functions": compare_functions, "pipelines": compare_pipeline}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cases", type=int, default=100_000, help="shared out among the generators"
    )
    parser.add_argument("--seed", type=int, default=1, help="of the first job")
    parser.add_argument("--only", choices=GENERATORS, help="use just this generator")
    parser.add_argument(
        "--reasons", type=int, default=0, help="show so many reasons for side exits"
    )
    options = parser.parse_args()
    tallies = {name: Tally() for name in ([options.only] if options.only else GENERATORS)}
    for name, tally in tallies.items():
        seed = options.seed
        while tally.cases * len(tallies) < options.cases:
            known = len(tally.differences)
            GENERATORS[name](seed, tally)
            for difference in tally.differences[known:]:
                print(difference, end="\n\n", flush=True)
            seed += 1
            if seed % 50 == 0:
                print(f"{name}, before job {seed}: {tally}", file=sys.stderr)
        for reason, times in tally.refusals.most_common(options.reasons):
            print(f"{times:8,} {reason}")
        print(f"{name}, jobs {options.seed} to {seed - 1}: {tally}", flush=True)
    return any(tally.differences for tally in tallies.values())


if __name__ == "__main__":
    from support.differential import main

    sys.exit(main())

"""Generated programs on both tiers. A case is one program's call on one record.

For a long run:  PYTHONPATH=tests python -m support.differential --cases 100000 --seed 1
"""

import argparse
import importlib.util
import random
import sys
import tempfile
import traceback
import warnings
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from headrace.datastream.connectors.base import Sink, SinkWriter
from support import programs
from support.jobs import new_env
from support.tiers import compiling_once, described, native_chains, sampled

PROGRAMS_A_JOB, RECORDS_A_JOB = 8, 100
_SAMPLED_RECORDS = 10
_WRITTEN = defaultdict(list)


class _Page(Sink, SinkWriter):
    def __init__(self, name):
        self.page = name

    def create_writer(self, context):
        return self

    def write(self, record, timestamp):
        try:
            _WRITTEN[self.page].append(described(record))
        except ValueError:
            _WRITTEN[self.page].append("an integer too long to show")


@dataclass
class Tally:
    programs: set = field(default_factory=set)
    records: int = 0
    cases: int = 0
    native: int = 0
    """The cases that native code finished."""
    errors: int = 0
    """The cases that ended in the program's outermost `except`."""
    refusals: Counter = field(default_factory=Counter)
    differences: list = field(default_factory=list)

    def __str__(self):
        return (
            f"{self.cases:,} cases, of {len(self.programs):,} distinct programs and "
            f"{self.records:,} records: {self.native / self.cases:.1%} finished natively, "
            f"{self.errors / self.cases:.1%} raised, {len(self.differences)} programs differ"
        )


@contextmanager
def module_of(text, name):
    """From a file, since the compiler needs the source."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, f"{name}.py")
        path.write_text(text, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(name, path)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
            yield module
        finally:
            del sys.modules[name]


def _run(tier, module, names, records):
    """One job, with a branch for each program."""
    env = new_env({"execution.native-tier": tier})
    source = sampled(env, records, _SAMPLED_RECORDS)
    keyed = source.key_by(lambda record: record[0])
    for name in names:
        made = getattr(module, name)
        stream = keyed.process(made()) if isinstance(made, type) else source.map(made)
        stream.name(name).sink_to(_Page(name))
    _WRITTEN.clear()
    with native_chains() as chains, compiling_once(_SAMPLED_RECORDS):
        env.execute("differential")
    return dict(_WRITTEN), chains


def compare(seed, tally):
    chance = random.Random(seed)
    texts = {f"p{n}": programs.program(chance, f"p{n}") for n in range(PROGRAMS_A_JOB)}
    records = [programs.record(chance) for _ in range(RECORDS_A_JOB)]
    tally.programs |= {hash(text.replace(name, "", 1)) for name, text in texts.items()}
    tally.records += len(records)
    tally.cases += len(records) * len(texts)
    with module_of("\n".join([programs.PRELUDE, *texts.values()]), f"generated_{seed}") as module:
        expected, _ = _run("off", module, texts, records)
        try:
            found, chains = _run("always", module, texts, records)
        except Exception:
            tally.differences.append(f"job {seed} fails:\n{traceback.format_exc()}")
            return
    for chain in chains:
        for part, stage in chain.stages.items():
            if hasattr(part, "operator"):
                tally.native += max(stage.calls - stage.interpreted, 0)
                tally.refusals.update(site.reason for site in stage.bails.elements())
        for part, site in chain.plan.verdicts.items():
            if hasattr(part, "operator") and part.operator.context.name in texts:
                tally.refusals[f"never compiled: {site.reason}"] += chain.records
    for name, text in texts.items():
        ours, theirs = expected.get(name, []), found.get(name, [])
        tally.errors += sum(each.endswith(("Error'", "Exception'")) for each in ours)
        for number, (one, other) in enumerate(zip_longest(ours, theirs)):
            if one != other:
                given = ascii(records[number]) if text.startswith("def") else "?"
                tally.differences.append(
                    f"job {seed}, result {number}:\n{text}\nrecord: {given}\n"
                    f"interpreter: {one}\nnative:      {other}"
                )
                break


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1, help="of the first job")
    parser.add_argument("--reasons", type=int, default=0, help="show so many reasons for bailing")
    options, tally = parser.parse_args(), Tally()
    seed = options.seed
    while tally.cases < options.cases:
        known = len(tally.differences)
        compare(seed, tally)
        for difference in tally.differences[known:]:
            print(difference, end="\n\n", flush=True)
        seed += 1
        if seed % 10 == 0:
            print(f"before job {seed}: {tally}", file=sys.stderr)
    for reason, count in tally.refusals.most_common(options.reasons):
        print(f"{count:8,} {reason}")
    print(tally)
    return bool(tally.differences)


if __name__ == "__main__":
    from support.differential import main

    sys.exit(main())

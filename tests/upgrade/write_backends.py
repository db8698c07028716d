"""Writes `format_N_backends`: a checkpoint and a savepoint from each backend, on each of its tiers.

Run it in `tests`, as `python -m upgrade.write_backends`. A released fixture is never written again.
A snapshot does not say which tier wrote it, so `native.txt` lists the operators whose entries were
in typed tables for both snapshots.
"""

import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest import mock

from headrace._engine.checkpoint.sealed import FORMAT_VERSION
from headrace._engine.operators.base import Operator
from support.jobs import new_env, wait_until
from upgrade.job.backends import build

MEMORY = {"execution.checkpointing.storage": "jobmanager"}
ROCKSDB = {"state.backend.type": "rocksdb"}
NATIVE = {"execution.native-tier": "always"}
WRITERS = {
    "memory": MEMORY,
    "memory-native": MEMORY | NATIVE,
    "filesystem": {},
    "filesystem-native": NATIVE,
    "rocksdb-full": ROCKSDB,
    "rocksdb-incremental": ROCKSDB | {"execution.checkpointing.incremental": True},
}


def write(target, settings, scratch):
    entries, snapshot = defaultdict(list), Operator.snapshot

    def counting(operator, barrier):
        typed = operator.tables.typed
        entries[operator.context.name].append(bool(typed and any(typed.filled_states())))
        return snapshot(operator, barrier)

    def checkpoints():
        return sorted(scratch.glob("backends/chk-*/_metadata"))

    env = new_env(
        {
            "execution.native-tier": "off",
            "execution.checkpointing.interval": "2 s",
            "execution.checkpointing.dir": scratch,
            "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
            "pipeline.max-parallelism": 8,
            **settings,
        }
    )
    build(env, is_writing=True).print()
    with mock.patch.object(Operator, "snapshot", counting):
        job = env.execute_async("backends")
        wait_until(lambda: any(scratch.glob("backends/chk-4-*/_metadata")))
        savepoint = job.trigger_savepoint(str(scratch)).result()
        job.cancel().result()

    shutil.copytree(savepoint, target / "savepoint")
    shutil.copytree(checkpoints()[-1].parent, target / "checkpoint")
    if any(scratch.glob("backends/shared/*")):
        shutil.copytree(scratch / "backends" / "shared", target / "shared")
    if native := [name for name, counts in entries.items() if len(counts) > 2 and all(counts[-3:])]:
        (target / "native.txt").write_text("".join(f"{name}\n" for name in sorted(native)))


def main():
    target = Path(__file__).with_name(f"format_{FORMAT_VERSION}_backends")
    if target.exists():
        sys.exit(f"{target.name} exists, and must stay as its release wrote it")
    for name, settings in WRITERS.items():
        with tempfile.TemporaryDirectory() as scratch:
            write(target / name, settings, Path(scratch))


if __name__ == "__main__":
    main()

"""Writes `format_3_unnamed`: a savepoint of a job that has no uids. It is never written again.

The release's Python ran it in `tests`, as `python -m upgrade.write_unnamed`.
"""

import json
import shutil
import tempfile
from pathlib import Path

from support.deploys import Deploys
from support.jobs import new_env, wait_until

FIXTURE = Path(__file__).with_name("format_3_unnamed")
RECORDS = [{"k": "a", "n": 500, "t": 1}, {"k": "a", "n": 500, "t": 2}]
COUNT = 'out(timed.map(lambda r: ("count", 1, r["k"])).key_by(lambda p: p[2]).sum(1), "count")\n'
CENTS = (
    'out(timed.map(lambda r: ("cents", r["n"], r["k"])).key_by(lambda p: p[2]).sum(1), "cents")\n'
)
JOB = f"""
@dataclass
class Balance:
    total: int = 0
class Add(KeyedProcessFunction):
    def open(self, c): self.s = c.get_state(ValueStateDescriptor("balance", ANY))
    def process_element(self, r, ctx):
        b = self.s.value() or Balance()
        b.total += r["n"]
        self.s.update(b)
        yield "balance", b.total
class Mean(AggregateFunction):
    def create_accumulator(self): return 0, 0
    def add(self, r, a): return a[0] + r["n"], a[1] + 1
    def get_result(self, a): return "mean", *a
    def merge(self, a, b): return a
strategy = after_each_record().with_timestamp_assigner(lambda r, _: r["t"])
timed = events.assign_timestamps_and_watermarks(strategy)
{COUNT}{CENTS}
out(timed.key_by(lambda r: r["k"]).process(Add()), "balance")
windows = timed.key_by(lambda w: w["k"]).window(TumblingEventTimeWindows.of(Time.milliseconds(10)))
out(windows.trigger(EventTimeTrigger()).aggregate(Mean()), "mean")
"""


def main():
    with tempfile.TemporaryDirectory() as scratch:
        deploys = Deploys(scratch)
        (deploys.folder / "in").write_text(json.dumps(RECORDS))
        env = new_env(
            {"execution.checkpointing.interval": "50 ms", "state.checkpoints.dir": scratch}
        )
        deploys.build(JOB, env)
        job = env.execute_async("job")
        wait_until(lambda: len(list((deploys.folder / "out").iterdir())) == 3)
        shutil.copytree(job.stop_with_savepoint(False, scratch).result(), FIXTURE)


if __name__ == "__main__":
    main()

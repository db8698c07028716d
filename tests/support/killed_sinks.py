"""Kills a job that writes numbers to a sink, again and again, and then lets it finish."""

import random
import textwrap
import time

JOB = """
    import time
    from headrace.datastream import StreamExecutionEnvironment
    from headrace.common import WatermarkStrategy
    from headrace.datastream.connectors.number_seq import NumberSequenceSource
    from pathlib import Path
    {imports}

    def slowly(n):
        time.sleep(0 if Path("hurry").exists() else 0.002)
        return n, n % 7

    env = StreamExecutionEnvironment.get_execution_environment()
    source = NumberSequenceSource(0, {count} - 1)
    numbers = env.from_source(source, WatermarkStrategy.no_watermarks(), "numbers")
    numbers.map(slowly).sink_to({sink})
    env.execute("numbers")
"""


def run_through_kills(shell, imports, sink, kills, count_rows, between=lambda kill: None):
    """Returns the records that the sink must hold: `(n, n % 7)` for each number."""
    rng, count = random.Random(kills), 4000 * kills
    script = textwrap.dedent(JOB).format(imports=imports, sink=sink, count=count)
    (shell.folder / "job.py").write_text(script)

    def start():
        settings = {
            "execution.checkpointing.interval": "100ms",
            "execution.checkpointing.dir": "state",
            "parallelism.default": rng.choice([1, 1, 2]),
            "restart-strategy.type": "fixed-delay",
            "restart-strategy.fixed-delay.attempts": 1000,
        }
        return shell.headrace("run", *(f"-D{k}={v}" for k, v in settings.items()), "job.py")

    for kill in range(kills):
        job = start()
        for _ in range(2):  # the first new rows may be those of a restored checkpoint
            before = count_rows()
            job.until(lambda: time.sleep(0.03) or count_rows() > before)  # noqa: B023
            between(kill)
        time.sleep(rng.uniform(0, 0.15))
        job.kill()
    assert count_rows() < count
    (shell.folder / "hurry").touch()
    start().ends()
    return [(n, n % 7) for n in range(count)]

"""Jobs in the styles that people write, each against a loop with no engine that does the same.

    python benchmarks/styles/run.py [STYLE ...] [--records N] [--repeat N] [--malformed SHARE]

A rate is records over a whole process's time, start-up and compiling included, with a checkpoint
to disk each second. The median counts, and every run's output must equal the loop's.
"""

import argparse
import random
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
STYLES = sorted(path.stem for path in HERE.glob("*.py") if path.stem != "run")
ENGINES = "loop", "off", "auto"


def load(style):
    return runpy.run_path(str(HERE / f"{style}.py"))


def run_engine(style, engine, path):
    if engine == "loop":
        with open(path) as file:
            for result in load(style)["loop"](line[:-1] for line in file):
                print(result)
        return
    from headrace.common import Configuration, WatermarkStrategy
    from headrace.datastream import StreamExecutionEnvironment
    from headrace.datastream.connectors.file_system import FileSource, StreamFormat

    parts = load(style)
    with tempfile.TemporaryDirectory() as checkpoints:
        settings = Configuration().set_string("execution.checkpointing.dir", checkpoints)
        settings.set_string("execution.native-tier", engine)
        env = StreamExecutionEnvironment.get_execution_environment(settings)
        env.enable_checkpointing(1000)
        file_format = parts.get("FORMAT") or StreamFormat.text_line_format()
        source = FileSource.for_record_stream_format(file_format, path).build()
        records = env.from_source(source, WatermarkStrategy.no_watermarks(), "input")
        parts["job"](records.skip_bad_records()).print()
        env.execute(style)


def cut_some(path, share):
    damage = random.Random(1)
    with open(path) as file:
        for line in file:
            yield line[: damage.randrange(len(line) // 2) if damage.random() < share else -1]


def input_file(style, records, malformed):
    path = Path(tempfile.gettempdir(), "headrace-styles", f"{style}-{records}-{malformed}")
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        if malformed:
            lines = cut_some(input_file(style, records, 0), malformed)
        else:
            lines = load(style)["lines"](records, random.Random(0))
        with open(draft := path.with_name("draft"), "w") as file:
            file.writelines(f"{line}\n" for line in lines)
        draft.rename(path)
    return path


def measure(style, engine, path):
    began = time.perf_counter()
    command = [sys.executable, __file__, "--one", style, engine, path]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return time.perf_counter() - began, sorted(output.splitlines())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("styles", nargs="*", default=STYLES)
    parser.add_argument("--records", type=int, default=5_000_000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--engines", nargs="+", default=ENGINES[1:], choices=ENGINES[1:])
    parser.add_argument("--malformed", type=float, default=0, help="the share of lines to cut")
    asked = parser.parse_args()
    print("thousand records a second:", *(f"{each:>8}" for each in ("loop", *asked.engines)))
    for style in asked.styles:
        path = input_file(style, asked.records, asked.malformed)
        rates, answer = [], None
        for engine in ("loop", *asked.engines):
            runs = [measure(style, engine, path) for _ in range(asked.repeat)]
            answer = answer or runs[0][1]
            if not answer or any(output != answer for _, output in runs):
                sys.exit(f"{style}: the output of {engine} is empty or not the loop's")
            rates.append(asked.records / statistics.median(seconds for seconds, _ in runs) / 1000)
        print(f"{style:26}", *(f"{rate:8.0f}" for rate in rates), f"{rates[-1] / rates[0]:6.1f}x")


if __name__ == "__main__":
    run_engine(*sys.argv[2:]) if sys.argv[1:2] == ["--one"] else main()

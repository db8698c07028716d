"""Records what Flink's CEP library finds for random patterns, in `recorded.jsonl`.

    PYTHONPATH=tests python tests/patterns/flink/record.py FLINK_LIB [SEED] [COUNT]

FLINK_LIB is the folder `pyflink/lib` of apache-flink 2.3.0. It needs Linux and Java 17. Flink
listens on every interface, so it runs in a network namespace that has only loopback.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from support.patterns import random_pattern, random_word

HERE = Path(__file__).parent
IN_NAMESPACE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def record(library, seed, count):
    rng = random.Random(seed)
    cases = [(random_pattern(rng), [random_word(rng) for _ in range(4)]) for _ in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        file, classes = Path(folder, "cases"), f"{library}/*:{folder}"
        file.write_text("".join("|".join([pattern, *words]) + "\n" for pattern, words in cases))
        subprocess.check_call(["javac", "-cp", classes, "-d", folder, HERE / "RecordPatterns.java"])
        java = ["java", "-cp", classes, "RecordPatterns", file]
        printed = subprocess.check_output([*IN_NAMESPACE, *java], text=True)
    found = [{word: {"matches": [], "timeouts": []} for word in words} for _, words in cases]
    for line in sorted(printed.splitlines()):
        kind, number, word, match = line.split("|")
        found[int(number)][cases[int(number)][1][int(word)]][kind].append(match)
    for (pattern, _), inputs in zip(cases, found, strict=True):
        yield {"pattern": pattern, "inputs": inputs}


if __name__ == "__main__":
    seed, count = map(int, sys.argv[2:] or (1, 150))
    lines = [json.dumps(case) + "\n" for case in record(sys.argv[1], seed, count)]
    (HERE / "recorded.jsonl").write_text("".join(lines))

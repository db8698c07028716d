"""Wrote `format_3_watched`, with the release that knew a watched file by its path alone.

That release was stopped with some files finished, one partly read, and one that it had not opened.
"""

import gzip
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent


def text(name, count):
    return "".join(f"{name} {number} ü\n" for number in range(count)).encode()


def main():
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "in")).mkdir()
        (folder / "1-finished").write_bytes(text("finished", 3))
        (folder / "2-finished.gz").write_bytes(gzip.compress(text("packed", 3), mtime=0))
        (folder / "3-no-line-end").write_bytes(b"no line end")
        (folder / "4-deleted").write_bytes(text("deleted", 3))
        (folder / "5-partly-read").write_bytes(text("partly", 400))
        (folder / "6-unread").write_bytes(text("unread", 3))
        job = subprocess.Popen(
            [sys.executable, HERE / "job/watching.py"],
            cwd=name,
            env={**os.environ, "WRITING_FIXTURE": "1"},
            start_new_session=True,
        )
        while not any(Path(name).glob("out/.part-*")):
            time.sleep(0.05)
        time.sleep(2)
        job.terminate()
        job.wait()
        (folder / "4-deleted").unlink()
        shutil.copytree(name, HERE / "format_3_watched")


if __name__ == "__main__":
    main()

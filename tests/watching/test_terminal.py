"""What a job says on a terminal and in a pipe, the commands' JSON, and a notebook's picture."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from xml.etree import ElementTree

from support.jobs import new_env

JOB = """
import os, sys, time
from headrace.datastream import StreamExecutionEnvironment

def wait(number):
    if number > 50 and not os.path.exists("go"):
        time.sleep(0.1)
    return number

env = StreamExecutionEnvironment.get_execution_environment()
env.from_collection(range(1000)).map(wait).filter(lambda n: n % 10 == 0).name("tenths").print()
env.execute("[red]job")
print(sorted({"rich", "bottle", "prometheus_client"} & sys.modules.keys()))
"""


def test_a_terminal_gets_a_progress_bar_and_closing_lines(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(
        [sys.executable, "job.py"],
        cwd=tmp_path,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=theirs,
    ) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):  # which is how a terminal ends
            while chunk := os.read(ours, 4096):
                screen += chunk
                if re.search(rb"\[red\]job.*\d+%.* in, ", screen):
                    (tmp_path / "go").touch()
        os.close(ours)
        assert process.stdout.read().split()[:100] == [b"%d" % n for n in range(0, 1000, 10)]
    assert (tmp_path / "go").exists()
    assert b"job '[red]job' finished after" in screen
    assert b"records: 1,000 in, 100 out, 0 late, 0 skipped" in screen


def test_a_piped_job_is_quiet_and_loads_no_library_for_watching(shell):
    (shell.folder / "job.py").write_text(JOB)
    (shell.folder / "go").touch()
    job = shell.python("job.py").ends()
    assert (job.err, job.out.splitlines()[-1]) == ("", "[]")


def test_the_commands_print_json(shell):
    (shell.folder / "job.py").write_text(JOB)
    job = shell.headrace("run", "--web", "job.py")
    url = job.says(r"the dashboard is at (http://127\.0\.0\.1:\d+/\?token=\w{48})\n")[1]
    assert url in shell.headrace("list").ends().out
    [listed] = json.loads(shell.headrace("list", "--json").ends().out)
    assert (listed["name"], listed["dashboard"]) == ("[red]job", url)
    stopped = json.loads(shell.headrace("stop", "--json", "[red]job", "saved").ends().out)
    assert os.path.isdir(stopped["path"])
    job.ends()

    off = "-D", "execution.native-tier=off"
    plan = json.loads(shell.headrace("explain", "--json", *off, "job.py").ends().out)
    tenths, sink = plan["operators"][-2:]
    assert (tenths["name"], tenths["tier"]) == ("tenths", "interpreted")
    assert sink["inputs"] == [{"id": tenths["id"], "partitioning": "forward"}]
    assert sink["guarantee"].startswith("at least once")


def test_a_stream_draws_its_graph_with_names_as_text():
    env = new_env()
    marked = env.from_collection([1]).map(abs).name("<b>&</b>")
    stream = marked.union(env.from_collection([2])).key_by(abs).reduce(max).name("most")
    picture = ElementTree.fromstring(stream._repr_html_())
    texts = [each.text for each in picture.findall(".//{*}text")]
    assert {"<b>&</b>", "most", "hash"} <= set(texts)
    assert len(picture.findall(".//{*}rect")) == 4

"""`explain` has no side effects, and says what the running job would do."""

import http.server
import textwrap
import threading

import pytest

from headrace._engine.client import launch
from headrace._engine.explain.tier_report import tiers_by_operator
from headrace.common import Types, WatermarkStrategy
from headrace.datastream import SourceFunction
from support.jobs import new_env
from support.stateful_cases import CASES, RECORDS, Inputs

PREAMBLE = """
    import json, sys, urllib.request
    from headrace.common import SimpleStringSchema, Types, WatermarkStrategy
    from headrace.datastream import *
    env = StreamExecutionEnvironment.get_execution_environment()
"""
KAFKA = """
    from headrace.datastream.connectors.kafka import KafkaSource
    source = KafkaSource.builder().set_bootstrap_servers("127.0.0.1:1").set_topics("t")
    source = source.set_value_only_deserializer(SimpleStringSchema()).build()
    lines = env.from_source(source, WatermarkStrategy.no_watermarks(), "lines")
"""


def explained(shell, *parts, words=()):
    (shell.folder / "job.py").write_text("".join(map(textwrap.dedent, (PREAMBLE, *parts))))
    out = shell.headrace("explain", "job.py", *words).ends().out
    return dict(line.strip().split(": ", 1) for line in out.partition("\nTiers\n")[2].splitlines())


@pytest.fixture
def server():
    """Its address, and the requests that it has had."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}/", requests
        running.shutdown()


def test_explain_sends_no_request(shell, server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    url, requests = server
    job = """
        def send(n):
            return urllib.request.urlopen(sys.argv[1] + str(n)).status

        class Charge:
            def __init__(self, n):
                self.n = n

            def get(self):
                return send(self.n)

        class Lazy(Charge):
            status = property(Charge.get)

        class Opening(MapFunction):
            def open(self, context):
                send("open")

            def map(self, n):
                return n

        numbers = env.from_collection([1, 2, 3])
        numbers.map(send).name("directly").print()
        numbers.key_by(send).map(lambda n: n).print()
        numbers.map(Opening()).name("opening").print()
        numbers.map(Charge).map(lambda charge: charge.get()).print()
        env.from_collection([Lazy(1)]).map(lambda lazy: lazy.status).print()
        watermarks = WatermarkStrategy.for_monotonous_timestamps()
        numbers.assign_timestamps_and_watermarks(
            watermarks.with_timestamp_assigner(lambda n, _: send(n))
        ).print()
        env.execute()
    """
    found = explained(shell, job, words=[url])
    assert requests == []
    assert "urlopen" in found["directly"]
    assert "does not open it" in found["opening"]
    shell.headrace("run", "job.py", url).ends()
    assert len(requests) == 14


@pytest.mark.parametrize("parallelism", [1, 2])
def test_without_a_sample_explain_goes_by_the_declared_types(shell, parallelism):
    job = f"""
        env.set_parallelism({parallelism})
        pairs = lines.map(lambda line: (line.upper(), 1)).name("pair")
        pairs.key_by(lambda pair: pair[0]).sum(1).name("sum").print()
        sizes = lines.map(lambda line: int(open(line).read()), Types.LONG()).name("size")
        sizes.key_by(lambda n: n % 7).reduce(max).name("largest").print()
        env.execute()
    """
    found = explained(shell, KAFKA, job)
    assert found["lines"] == "parsed natively"
    assert found["pair"] == found["sum"] == found["largest"] == "native"
    assert found["size"].startswith("decided when the job runs: explain does not call it")


def test_explain_leaves_open_what_depends_on_json_that_it_has_not_seen(shell):
    job = """
        env.set_parallelism(2)
        events = lines.map(json.loads).name("parse")
        events.key_by(lambda event: event["user"]).reduce(lambda a, b: b).name("last").print()
        env.execute()
    """
    found = explained(shell, KAFKA, job)
    assert found["lines"].endswith("parsed natively if the next operator compiles")
    assert all(found[name].startswith("decided when the job runs") for name in ("parse", "last"))


@pytest.mark.thorough
@pytest.mark.parametrize("parallelism", [1, 2])
@pytest.mark.parametrize("is_sampled", [True, False])
def test_every_kind_of_operator_is_explained(tmp_path, monkeypatch, parallelism, is_sampled):
    env = new_env().set_parallelism(parallelism)
    in_order = WatermarkStrategy.for_monotonous_timestamps()
    in_order = in_order.with_timestamp_assigner(lambda record, _: record[1])
    declared = Types.TUPLE([Types.STRING(), Types.LONG(), Types.LONG()])
    streams = [
        env.from_collection(RECORDS) if is_sampled else env.add_source(Silent(), "in", declared)
        for _ in range(3)
    ]
    inputs = Inputs(
        *(each.assign_timestamps_and_watermarks(in_order) for each in streams), tmp_path
    )
    for build in CASES.values():
        build(inputs).print()
    verdicts = []

    def note_and_end(plan):
        verdicts.extend(tiers_by_operator(plan).values())
        raise InterruptedError

    monkeypatch.setattr(launch, "BEFORE_START", [note_and_end])
    with pytest.raises(InterruptedError):
        env.execute()
    assert [each for each in verdicts if "raised" in each] == []
    assert verdicts.count("native") > 10


class Silent(SourceFunction):
    def run(self, ctx):
        raise AssertionError("explain ran a source")

    def cancel(self):
        pass

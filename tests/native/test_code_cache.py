"""Machine code is kept on disk, and only what this user's own compiler wrote is ever run."""

import os
import subprocess
import sys
import threading

import pytest

import headrace
from headrace._engine.native import tier
from headrace._engine.native.backend import code_cache, machine
from headrace._engine.native.backend.ir import Builder
from headrace._engine.native.backend.memory import Words
from headrace._engine.native.chain import NativeChain
from headrace._engine.worker import tiering
from headrace._engine.worker.tiering import Tiering
from headrace.common import WatermarkStrategy
from headrace.datastream.connectors.base import Source
from support.jobs import wait_until
from support.tiers import run_on


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CODE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiled(monkeypatch):
    """The modules that LLVM has had to compile."""
    texts, generate = [], machine._generate
    monkeypatch.setattr(machine, "_generate", lambda *a: (texts.append(a[0]), generate(*a))[1])
    return texts


def entries(folder):
    return sorted(folder.glob("*/*"))


def word_plus(word, addend):
    """Runs code that has the address of new memory in it, as a phi's operand too."""
    words = Words([word])
    b = Builder(f"add_{id(words)}", [])
    first, second, address = b.block, b.new_block(), b.new_name()
    b.jump(second)
    b.block = second
    b.phi(second, address, [(words.address, first)])
    total = b.add(b.add(b.load(address), b.load(words.address)), addend)
    b.close(f"ret i64 {total}")
    word_plus.kept.append(words)  # so that the next call gets another address
    return machine.Program({b: b.text()}).function(b)() - word


word_plus.kept = []


def test_code_is_compiled_once_whatever_its_addresses(folder, compiled):
    assert [word_plus(word, 5) for word in (1, 2, 3)] == [6, 7, 8]
    assert len(compiled) == len(entries(folder)) == 1


def test_another_constant_version_or_processor_gets_code_of_its_own(folder, compiled, monkeypatch):
    assert word_plus(1, 5) == 6
    assert word_plus(1, 86_400_000_000) == 86_400_000_001
    monkeypatch.setattr(headrace, "__version__", "99")
    assert word_plus(1, 5) == 6
    triple = machine._processor()[0]
    monkeypatch.setattr(machine, "_processor", lambda: (triple, "", ""))
    assert word_plus(1, 5) == 6
    assert len(compiled) == 4


def test_a_constant_that_looks_like_an_address_keeps_its_value(folder):
    assert word_plus(1, id(folder)) == id(folder) + 1


def flip_a_bit(entry, other):
    data = bytearray(entry.read_bytes())
    data[len(data) // 2] ^= 1
    entry.write_bytes(data)


def link_elsewhere(entry, other):
    entry.rename(moved := entry.with_name("moved"))
    entry.symlink_to(moved)


def make_a_pipe(entry, other):
    entry.unlink()
    os.mkfifo(entry, 0o600)


@pytest.mark.parametrize(
    "spoil",
    [
        flip_a_bit,
        link_elsewhere,
        make_a_pipe,
        lambda entry, other: entry.write_bytes(entry.read_bytes()[:-9]),
        lambda entry, other: entry.write_bytes(b""),
        lambda entry, other: other.replace(entry),
        lambda entry, other: entry.chmod(0o666),
        lambda entry, other: entry.parent.chmod(0o777),
    ],
    ids=["damaged", "link", "pipe", "cut", "empty", "other code", "open file", "open folder"],
)
def test_a_spoilt_entry_is_never_run(folder, compiled, spoil):
    word_plus(1, 5)
    [entry] = entries(folder)
    word_plus(1, 7)
    [other] = set(entries(folder)) - {entry}
    spoil(entry, other)
    assert word_plus(1, 5) == 6
    assert len(compiled) == 3


def test_another_users_entries_are_neither_read_nor_replaced(folder, compiled, monkeypatch):
    word_plus(1, 5)
    before = [each.stat().st_ino for each in entries(folder)]
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert word_plus(1, 5) == 6
    assert len(compiled) == 2
    assert [each.stat().st_ino for each in entries(folder)] == before


@pytest.mark.parametrize("setting", ["off", "a file"])
def test_code_runs_without_a_cache(tmp_path, monkeypatch, setting):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a file").touch()
    monkeypatch.setenv("HEADRACE_CODE_CACHE", setting)
    assert word_plus(1, 5) == 6
    assert os.listdir(tmp_path) == ["a file"]


def test_the_default_folder_is_the_users_alone(tmp_path, monkeypatch):
    monkeypatch.delenv("HEADRACE_CODE_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    word_plus(1, 5)
    [entry] = entries(tmp_path / "headrace")
    assert (entry.parent.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)


def test_the_longest_unused_entries_make_room(folder, monkeypatch):
    monkeypatch.setattr(code_cache, "MAX_BYTES", 16 * 35_000)
    for age, key in enumerate(["a1", "a2", "a3"]):
        code_cache.write(key, bytes(10_000))
        os.utime(folder / "code-a" / key, (age, age))
    assert code_cache.read("a1") == bytes(10_000)
    code_cache.write("a4", bytes(10_000))
    assert [each.name for each in entries(folder)] == ["a1", "a3", "a4"]


JOB = """
import json
from headrace._engine.native.backend import machine
from headrace.common import Configuration, Time, Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, StreamExecutionEnvironment
from headrace.datastream.state import ListStateDescriptor, MapStateDescriptor
from headrace.datastream.window import TumblingEventTimeWindows

class Kept(KeyedProcessFunction):
    def open(self, context):
        self.items = context.get_list_state(ListStateDescriptor("items", Types.LONG()))
        self.counts = context.get_map_state(MapStateDescriptor("n", Types.LONG(), Types.LONG()))

    def process_element(self, pair, context):
        self.items.add(pair[1])
        self.counts.put(pair[1] % 9, len({n % 5 for n in self.items.get()}))
        yield pair

generate = machine._generate
machine._generate = lambda *given: (print("compiled"), generate(*given))[1]
config = Configuration().set_string("execution.native-tier", "always")
env = StreamExecutionEnvironment.get_execution_environment(config).set_parallelism(1)
lines = env.from_collection([json.dumps({"key": "ab"[n % 2], "n": n}) for n in range(600)])
pairs = lines.map(json.loads).map(lambda each: (each["key"], each["n"]))
in_time = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(lambda p, _: 2**40)
kept = pairs.assign_timestamps_and_watermarks(in_time).key_by(lambda pair: pair[0]).process(Kept())
windows = kept.key_by(lambda pair: pair[0]).window(TumblingEventTimeWindows.of(Time.hours(1)))
windows.reduce(lambda a, b: (a[0], a[1] + b[1])).filter(lambda pair: pair[0] == "b").print()
env.execute()
"""


@pytest.mark.thorough
def test_a_second_process_compiles_nothing(folder, tmp_path):
    (script := tmp_path / "job.py").write_text(JOB)
    first, second = (subprocess.check_output([sys.executable, script], text=True) for _ in "12")
    assert "compiled" in first
    assert second == "('b', 90000)\n"


class Numbers(Source):
    """The compiler may finish once 3,000 records are out, and has when the rest are read."""

    def __init__(self, signal):
        self.signal = signal

    def read(self, split, position):
        for start in range(0, 4000, 100):
            if start == 3000:
                self.signal.touch()
                for thread in threading.enumerate():
                    if thread.name.startswith("headrace-compiler"):
                        thread.join()
            yield list(range(start, start + 100)), start


def test_records_flow_and_state_grows_while_llvm_works(monkeypatch, tmp_path):
    compile_, signal = NativeChain.compile, tmp_path / "signal"
    monkeypatch.setattr(NativeChain, "compile", lambda c: (wait_until(signal.exists), compile_(c)))
    monkeypatch.setattr(Tiering, "_has_enough_work", lambda self: True)
    monkeypatch.setattr(tiering, "median", lambda paces: None)
    monkeypatch.setattr(tier, "_PAUSE_SECONDS", 0)

    def build(env):
        numbers = env.from_source(Numbers(signal), WatermarkStrategy.no_watermarks(), "numbers")
        return numbers.key_by(lambda n: n % 7).reduce(lambda a, b: a + b)

    run = run_on("auto", build)
    assert run.error is None
    assert run.records == run_on("off", build).records
    assert 0 < run.native_calls <= 1000

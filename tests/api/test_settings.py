"""Parsing and layering of configuration."""

import logging
import pickle

import pytest

from headrace._engine.core import options
from headrace._engine.core import settings as settings_module
from headrace._engine.core.log import log
from headrace._engine.core.option_values import boolean, choice, duration, number, pairs, whole
from headrace._engine.core.settings import COMMAND_LINE, Settings, read_yaml
from headrace.common.config_options import ConfigOptions
from headrace.common.configuration import Configuration
from headrace.datastream.time_characteristic import TimeCharacteristic
from headrace.errors import InvalidJobError


@pytest.fixture(autouse=True)
def no_outside_file(monkeypatch):
    monkeypatch.delenv("HEADRACE_CONF", raising=False)


@pytest.fixture
def conf_file(tmp_path, monkeypatch):
    path = tmp_path / "config.yaml"
    monkeypatch.setenv("HEADRACE_CONF", str(path))
    return path


@pytest.fixture
def warnings(monkeypatch):
    messages = []
    handler = logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    monkeypatch.setattr(log, "handlers", [handler])
    monkeypatch.setattr(settings_module, "_reported_keys", set())
    return messages


@pytest.mark.parametrize(
    ("spelling", "millis"),
    [
        (250, 250),
        ("250", 250),
        ("1 ms", 1),
        ("10s", 10_000),
        (" 1 MIN ", 60_000),
        ("2m", 120_000),
        ("2 hours", 7_200_000),
        ("1d", 86_400_000),
        ("500 micros", 1),
        ("PT5S", 5_000),
        ("PT0.25S", 250),
        ("P1DT1H1M", 90_060_000),
    ],
)
def test_duration_spellings(spelling, millis):
    assert duration(0)(spelling) == millis


@pytest.mark.parametrize(
    ("parse", "value"),
    [
        *((duration(0), bad) for bad in ("", "s", "-1", "1.5 s", "1 week", "P", "PT", True, None)),
        (duration(10), "9 ms"),
        *((whole(1, 5), bad) for bad in (0, 6, "two", 1.5, True)),
        *((number(0, 1), bad) for bad in ("nan", 2, "x", True)),
        (boolean, "yes"),
        (choice("a"), "b"),
        (pairs, "a"),
    ],
)
def test_bad_values_are_refused(parse, value):
    with pytest.raises(ValueError):
        parse(value)


def test_choice_spellings():
    parse = options.RESTART_STRATEGY.parse
    assert {parse(word) for word in ("fixeddelay", "FIXED_DELAY", "Fixed-Delay")} == {"fixed-delay"}
    assert parse("off") == "none"
    assert options.TIME_CHARACTERISTIC.parse(TimeCharacteristic.IngestionTime) == "ingestion-time"


def test_pairs():
    assert pairs("a:1, url:http://h:80,'x:y':'p,q'") == {
        "a": "1",
        "url": "http://h:80",
        "x:y": "p,q",
    }
    assert pairs("{a: 1, b: two}") == {"a": "1", "b": "two"}
    assert pairs("") == {}


def test_code_overrides_the_command_line_which_overrides_the_file(conf_file, monkeypatch):
    conf_file.write_text(
        "parallelism.default: 2\n"
        "restart-strategy: off\n"
        "execution:\n  checkpointing:\n    interval: 1 s\n    dir: /file\n    timeout:\n"
        "pipeline.global-job-parameters:\n  a: 01\n  b: file\n"
    )
    monkeypatch.setitem(COMMAND_LINE, "parallelism.default", "3")
    monkeypatch.setitem(COMMAND_LINE, "execution.checkpointing.dir", "/cli")
    code = {"state.checkpoints.dir": "/code", "pipeline.global-job-parameters": "b:code"}
    settings = Settings.load(Configuration.from_dict(code))
    assert settings[options.CHECKPOINT_INTERVAL] == 1000
    assert settings[options.RESTART_STRATEGY] == "none"
    assert settings[options.PARALLELISM] == 3
    assert settings[options.CHECKPOINT_DIR] == "/code"
    assert not settings.is_set(options.CHECKPOINT_TIMEOUT)
    assert settings.job_parameters == {"a": "01", "b": "code"}


@pytest.mark.parametrize(
    "content",
    [None, b"a: [", b"just words", b"a.b: 1\na:\n  b: 2", b"\xff\x00", b"parallelism.default: x"],
)
def test_a_bad_file_is_named(conf_file, content):
    if content is not None:
        conf_file.write_bytes(content)
    with pytest.raises(InvalidJobError) as error:
        Settings.load(None)
    assert str(conf_file) in str(error.value)


def test_an_empty_file_sets_nothing(conf_file):
    conf_file.write_text("# nothing yet\n")
    assert read_yaml(conf_file) == {}


def test_two_spellings_in_one_layer_must_agree():
    settings = Settings()
    settings.update({"state.checkpoints.dir": "/a", "execution.checkpointing.dir": "/a"})
    with pytest.raises(
        InvalidJobError, match=r"state.checkpoints.dir and execution.*'/b' and '/c'"
    ):
        settings.update({"state.checkpoints.dir": "/b", "execution.checkpointing.dir": "/c"})
    assert settings[options.CHECKPOINT_DIR] == "/a"


def test_a_bad_value_names_the_key_the_value_and_what_is_expected():
    with pytest.raises(InvalidJobError, match=r"checkpointing.interval needs a duration.*'soon'"):
        Settings().update({"execution.checkpointing.interval": "soon"})
    with pytest.raises(InvalidJobError, match="max-parallelism needs a whole number from 1"):
        Settings()[options.MAX_PARALLELISM] = 0


def test_copies_and_pickles_are_independent():
    settings = Settings()
    settings[options.PARALLELISM] = "4"
    settings.job_parameters["a"] = "1"
    copies = [settings.copy(), pickle.loads(pickle.dumps(settings))]
    settings.unset(options.PARALLELISM)
    settings.job_parameters.clear()
    assert settings[options.PARALLELISM] == 1
    assert [(c[options.PARALLELISM], c.job_parameters) for c in copies] == [(4, {"a": "1"})] * 2


@pytest.mark.parametrize("key", sorted(k for k in options.OPTIONS if "security." not in k))
def test_a_mistyped_option_warns_once_and_suggests_the_key(key, warnings):
    for _ in range(2):
        Settings().update({key[:-2] + key[-1]: "1"})
    (message,) = warnings
    assert message.endswith(f"Did you mean {key}?")


@pytest.mark.parametrize("text", ["{ssd: 1, x: 0.5}", "\n  ssd: 1\n  x: 0.5", "ssd:1,x:0.5"])
def test_resources_in_yaml(conf_file, text):
    conf_file.write_text(f"execution.ray.worker.resources: {text}")
    settings = Settings()
    settings.update(read_yaml(conf_file))
    assert settings[options.RAY_RESOURCES] == {"ssd": 1, "x": 0.5}


def test_keys_for_the_jvm_are_silent(warnings):
    keys = (
        "taskmanager.memory.process.size pipeline.jars python.fn-execution.bundle.time rest.path "
        "execution.buffer-timeout state.backend.rocksdb.thread.num akka.ask.timeout"
    )
    Settings().update(dict.fromkeys(keys.split(), "1"))
    assert warnings == []


def test_configuration_converts_between_types():
    bag = Configuration().set_string("n", "7").set_boolean("b", True).set_float("f", 2)
    assert (bag.get_integer("n", 0), bag.get_float("n", 0), bag.get_string("b", "")) == (
        7,
        7,
        "true",
    )
    assert bag.get_string("missing", None) is None
    assert bag.to_dict() == {"n": "7", "b": "true", "f": "2.0"}
    assert bag.set_bytearray("raw", bytearray(b"x")).get_bytearray("raw", None) == b"x"
    with pytest.raises(ValueError, match="get_boolean"):
        bag.get_boolean("n", False)
    with pytest.raises(TypeError, match="set_string"):
        bag.set_string("n", 7)


def test_configuration_copies_merges_and_removes():
    bag = Configuration.from_dict({"a": "1"})
    other = Configuration(bag).add_all(bag, "x.")
    assert (bag.key_set(), other.key_set()) == ({"a"}, {"a", "x.a"})
    assert (other.remove_config("x.a"), other.remove_config("x.a")) == (True, False)
    assert other == bag
    assert Configuration.parse_list_value("a;b") == Configuration.parse_list_value("[a, b]")


def test_config_options_check_their_default():
    builder = ConfigOptions.key("a.b").long_type()
    assert repr(builder.default_value(1)) == "ConfigOption('a.b', 1)"
    with pytest.raises(TypeError, match="default_value"):
        builder.default_value("1")

"""Every public name has a docstring, the examples in them run, and the reference lists them."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

from headrace.datastream import StreamExecutionEnvironment
from headrace.table import EnvironmentSettings, TableEnvironment
from support import public_api, surface

REFERENCE = Path(__file__).parents[2] / "docs" / "api"
DOCSTRINGS = {path: text for path, (_, text) in public_api.definitions().items()}
EXAMPLES = {path: text for path, text in DOCSTRINGS.items() if text and ">>>" in text}
STREAM_MODULES = """
    cep common common.serialization datastream datastream.formats.json datastream.state
    datastream.window testing
"""
TABLE_MODULES = "table table.expressions table.udf"

# Docstrings that start so are labels, such as "Whether it is empty.", and not sentences.
FRAGMENT = re.compile(r"(Whether|How|What|Where|When|Which|No effect|Called|For|As|One)\b")


def test_every_public_name_has_a_docstring():
    assert len(DOCSTRINGS) > 1500
    assert [path for path, text in DOCSTRINGS.items() if not text] == []


def test_every_docstring_starts_with_a_sentence():
    summaries = {path: text.split("\n\n")[0].strip() for path, text in DOCSTRINGS.items() if text}
    assert {
        path: text
        for path, text in summaries.items()
        if FRAGMENT.match(text) or not (text[0].isupper() and text.endswith("."))
    } == {}


def test_a_docstring_that_python_makes_up_does_not_count():
    class Undocumented:
        __doc__ = "Undocumented(a: int)"  # as a dataclass or a named tuple gets it

    assert public_api.written_docstring(Undocumented) is None


def names_of(modules):
    found = (import_module(f"headrace.{name}") for name in modules.split())
    return {name: getattr(module, name) for module in found for name in module.__all__}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.partition(":")[2])
def test_an_example_gives_the_output_that_it_shows(path):
    if path.startswith("headrace.table"):
        names = names_of(TABLE_MODULES)
        names["t_env"] = TableEnvironment.create(EnvironmentSettings.in_batch_mode())
    else:
        names = names_of(STREAM_MODULES)
        names["env"] = StreamExecutionEnvironment.get_execution_environment()
    names["__name__"] = "__main__"
    example = doctest.DocTestParser().get_doctest(EXAMPLES[path], names, path, None, None)
    report = []

    failed, attempted = doctest.DocTestRunner(verbose=False).run(example, out=report.append)

    assert attempted
    assert not failed, "".join(report)


def test_the_reference_shows_every_public_class_and_function():
    pages = "".join(page.read_text() for page in REFERENCE.glob("*.md"))
    exports = surface.exports_by_module()
    shown = set()
    for target in re.findall(r"^::: (\S+)", pages, re.MULTILINE):
        module, _, name = (target, "", "") if target in exports else target.rpartition(".")
        names = [name] if name else import_module(module).__all__
        shown |= {id(getattr(import_module(module), each)) for each in names}
    missing = [
        f"{module}.{name}"
        for module, names in exports.items()
        for name in names
        if callable(value := getattr(import_module(module), name))
        and not (id(value) in shown or surface.is_stand_in(value))
    ]
    assert missing == []

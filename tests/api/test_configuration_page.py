"""docs/configuration.md is what tools/configuration_page.py makes of options.py."""

import inspect
import re
import runpy
from pathlib import Path

import pytest

from headrace._engine.core import options

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "configuration.md").read_text()
SOURCE = inspect.getsource(options)
rewritten = runpy.run_path(str(ROOT / "tools" / "configuration_page.py"))["rewritten"]


def test_the_page_is_current():
    assert rewritten(PAGE, SOURCE) == PAGE, "run: python tools/configuration_page.py"


def test_each_default_on_the_page_can_be_typed_in():
    shown = dict(re.findall(r"^\| `(\S+?)`[^|]*\| `(.+?)` \|", PAGE, re.MULTILINE))
    assert shown["execution.checkpointing.timeout"] == "10 min"
    for key, spelling in shown.items():
        assert options.OPTIONS[key].parse(spelling) == options.OPTIONS[key].default, key


def test_a_table_that_was_edited_by_hand_is_put_back():
    edited = PAGE.replace("| `10 min` |", "| `1 min` |")
    assert "| `10 min` |" in rewritten(edited, SOURCE)


def test_an_option_without_a_meaning_is_refused():
    with pytest.raises(ValueError, match=r"no meaning below rest\.token"):
        rewritten(PAGE, re.sub(r'(?s)(REST_TOKEN = .*?\n)""".*?"""\n', r"\1", SOURCE))


def test_a_topic_without_a_place_on_the_page_is_refused():
    with pytest.raises(ValueError, match="Clusters"):
        rewritten(PAGE, SOURCE.replace("# Topic: Ray", "# Topic: Clusters"))

"""docs/configuration.md says what options.py does."""

import re
from pathlib import Path

from headrace._engine.core.options import IGNORED_KEYS, JOB_PARAMETERS_KEY, OPTIONS

PAGE = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()


def rows(heading):
    """The rows under a heading, each cell as the list of its code spans."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("|") and "`" in line]
    return [[re.findall("`(.+?)`", cell) for cell in line.split("|")[1:-1]] for line in lines]


def test_every_option_is_listed_with_its_older_keys_and_default():
    listed = {key: (older, default) for (key,), older, default, _ in rows("Options")}
    assert listed.keys() == {option.key for option in OPTIONS.values()} | {JOB_PARAMETERS_KEY}
    for option in OPTIONS.values():
        older, default = listed[option.key]
        assert tuple(older) == option.aliases
        if default:
            assert option.parse(default[0]) == option.default, option.key
        else:
            assert option.default in ("", -1, {}, ()), option.key


def test_every_ignored_key_is_listed():
    listed = {
        "".join(prefix) + name for prefix, names in rows("Keys with no effect") for name in names
    }
    assert listed == set(IGNORED_KEYS)

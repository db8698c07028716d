import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")])


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.strip().lower()).replace(" ", "-") for each in headings}


def broken_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_leads_to_a_file_and_heading(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# The `a_b` call, again\n```sh\n# comment\n```\n"
        "[1](#the-a_b-call-again) [`2`](b.md) [3](a.md#comment) [4](https://example.org) `f[5](x)`"
    )
    assert broken_links(page) == ["b.md", "a.md#comment"]


@pytest.mark.parametrize("contents", ["mkdocs.yml", "docs/README.md"])
def test_the_navigation_and_the_landing_page_lead_to_every_page(contents):
    named = re.findall(r"(?<![\w/-])[\w-]+\.md", (ROOT / contents).read_text())
    assert {"README.md", *named} == {page.name for page in ROOT.glob("docs/*.md")}

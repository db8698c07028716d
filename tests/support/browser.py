"""Driving the dashboard in Chromium. SCREENSHOTS names a folder that keeps the pictures."""

import os
import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest


@pytest.fixture
def page(tmp_path):
    with open_page(tmp_path) as page:
        yield page


@contextmanager
def open_page(folder, entering=()):
    """A script's error on the page fails the test. `entering` goes before Chromium's command."""
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    if entering:
        command = shlex.join([*map(str, entering), chromium])
        chromium = folder / "chromium"
        chromium.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        chromium.chmod(0o700)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking", "--disable-quic"]
        )
        expect.set_options(timeout=60_000)
        page, errors = browser.new_page(viewport={"width": 1360, "height": 900}), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert errors == []


@pytest.fixture
def patient(monkeypatch):
    """A job that ends waits for its page, however slow the machine is."""
    monkeypatch.setattr("headrace._engine.monitor.open_pages._PATIENCE_SECONDS", 60)


def screenshot(page, name, tmp_path):
    folder = Path(os.environ.get("SCREENSHOTS", tmp_path))
    page.screenshot(path=folder / f"{name}.png", full_page=True)


def tile(page, label):
    return page.locator("#totals .card", has_text=label)


def look_up(page, key):
    page.get_by_label("Key", exact=True).fill(key)
    page.get_by_role("button", name="Look up").click()


def take_savepoint(page, folder):
    page.get_by_role("button", name="Savepoint", exact=True).click()
    page.get_by_label("Folder").fill(str(folder))
    page.get_by_role("button", name="Take a savepoint").click()

"""What the wheel and the source archive hold."""

import email
import subprocess
import sys
import tarfile
import zipfile


def tracked(folder):
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=folder, text=True)
    return set(listing.split("\0")[:-1])


def test_the_wheel_has_the_whole_package_and_nothing_else(wheel, clone):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == tracked(clone / "src")
    assert names >= {"headrace/py.typed", "headrace/_engine/monitor/page/index.html"}
    assert {name.partition("/")[0] for name in names} == {"headrace"}
    assert wheel.name.endswith("-py3-none-any.whl")


def test_the_source_archive_has_the_repository_and_nothing_else(dist, clone):
    [path] = dist.glob("*.tar.gz")
    with tarfile.open(path) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert names == tracked(clone) | {"PKG-INFO"}


def test_the_wheel_has_its_licence_and_asks_no_index_for_itself(wheel):
    [folder] = (each for each in zipfile.Path(wheel).iterdir() if each.suffix == ".dist-info")
    metadata = email.message_from_bytes((folder / "METADATA").read_bytes())
    assert metadata["License-Expression"] == "Apache-2.0"
    assert "Version 2.0, January 2004" in (folder / "licenses/LICENSE").read_text()
    assert [each for each in metadata.get_all("Requires-Dist") if "headrace" in each] == []


def test_an_index_would_take_both(dist):
    archives = [*dist.iterdir()]
    assert len(archives) == 2
    subprocess.run([sys.executable, "-m", "twine", "check", "--strict", *archives], check=True)

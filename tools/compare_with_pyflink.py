"""List the names in PyFlink's DataStream packages that headrace lacks, or has in another form.

    python tools/compare_with_pyflink.py PYTHON_WITH_PYFLINK [--check docs/compatibility.md]
    python tools/compare_with_pyflink.py PYTHON_WITH_PYFLINK --names > tests/api/pyflink_names.txt

PyFlink is imported in the other Python, and no JVM is started. A signature differs if a call that
PyFlink takes would be refused or would get another default. Extra optional parameters are fine.
"""

import argparse
import enum
import importlib
import inspect
import json
import pkgutil
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

PACKAGES = "pyflink.common", "pyflink.datastream", "pyflink.metrics"

# Python has a default for each of these.
NOT_COMPARED = "__new__", "__deepcopy__", "__getstate__", "__setstate__", "TYPE_CHECKING"

Parameter = tuple[str, str, str | None]
"""The name, the kind, and the default if there is one."""

Entry = dict[str, Any]
"""`module`, `name` within it, `parameters` (None unless it is a function) and where it comes from:
a `home` module, or for a member its `origin` in a class."""


def parameters_of(owner: object, name: str) -> list[Parameter] | None:
    member = getattr(owner, name)
    if not (inspect.isfunction(member) or inspect.ismethod(member)):
        return None
    parameters = list(inspect.signature(member).parameters.values())
    if inspect.isclass(owner) and inspect.isfunction(inspect.getattr_static(owner, name)):
        del parameters[:1]
    return [(each.name, each.kind.name, default_of(each)) for each in parameters]


def default_of(parameter: inspect.Parameter) -> str | None:
    if parameter.default is parameter.empty:
        return None
    if isinstance(parameter.default, enum.Enum):
        return parameter.default.name
    plain = isinstance(parameter.default, int | float | str | None)
    return repr(parameter.default) if plain else "..."


def describe_pyflink() -> list[Entry]:
    """Runs in the Python that has PyFlink. Parents come before their members."""
    return [entry for module in pyflink_modules() for entry in describe_module(module)]


def importable_names() -> dict[str, list[str]]:
    """For each module, the public names that it defines or takes from the three packages."""

    def is_pyflinks(name: str, value: object) -> bool:
        is_public = not (name.startswith("_") or name in NOT_COMPARED or inspect.ismodule(value))
        return is_public and getattr(value, "__module__", PACKAGES[0]).startswith(PACKAGES)

    return {
        module.__name__: sorted(name for name, v in vars(module).items() if is_pyflinks(name, v))
        for module in pyflink_modules()
    }


def pyflink_modules() -> Iterator[Any]:
    vars(importlib.import_module("pyflink.java_gateway"))["launch_gateway"] = refuse_a_jvm
    for package in PACKAGES:
        below = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
        for module in [package, *(each.name for each in below if ".tests" not in each.name)]:
            yield importlib.import_module(module)


def refuse_a_jvm() -> NoReturn:
    raise RuntimeError("importing PyFlink tried to start a JVM")


def describe_module(module: Any) -> list[Entry]:
    entries: list[Entry] = [{"name": "", "parameters": None}]
    for name, value in vars(module).items():
        if name.startswith("_") or name in NOT_COMPARED:
            continue
        is_own = callable(value) and value.__module__ == module.__name__
        is_constant = name.isupper() and isinstance(value, int | str)
        is_exported = name in getattr(module, "__all__", ()) or (
            hasattr(module, "__path__") and inspect.isclass(value)
        )
        if is_own or is_constant or is_exported:
            entry = {"name": name, "parameters": parameters_of(module, name)}
            entries.append({**entry, "home": getattr(value, "__module__", module.__name__)})
            if is_own and inspect.isclass(value):
                entries += describe_class(value, name)
    return [{"module": module.__name__, **entry} for entry in entries]


def describe_class(cls: type, path: str) -> list[Entry]:
    bases = [base for base in cls.__mro__ if base.__module__.startswith("pyflink")]
    owners = {name: base for base in reversed(bases) for name in vars(base)}
    entries: list[Entry] = []
    for name, owner in owners.items():
        value = vars(owner)[name]
        is_operator = name.endswith("__") and inspect.isfunction(value)
        if (name.startswith("_") and not is_operator) or name in NOT_COMPARED:
            continue
        parameters = parameters_of(cls, name)
        if name == "__init__" and any(each[0].startswith("j_") for each in parameters or ()):
            continue  # it wraps a Java object, so no job calls it
        origin = f"{owner.__qualname__}.{name}"
        entries.append({"name": f"{path}.{name}", "parameters": parameters, "origin": origin})
        if inspect.isclass(value) and value.__qualname__ == f"{path}.{name}":
            entries += describe_class(value, f"{path}.{name}")
    return entries


def difference(entry: Entry) -> str | None:
    """How headrace differs at this entry, if it does."""
    from headrace.errors import UnsupportedError

    try:
        owner = member = importlib.import_module(entry["module"].replace("pyflink", "headrace", 1))
        for name in filter(None, entry["name"].split(".")):
            owner, member = member, getattr(member, name)
    except (ModuleNotFoundError, AttributeError):
        return "missing"
    try:
        getattr(member, "any_attribute", None)
    except UnsupportedError:
        return "raises UnsupportedError"
    if entry["parameters"] is None:
        return None
    if getattr(member, "__annotations__", {}).get("return") in (NoReturn, "NoReturn"):
        return "raises an error"
    theirs = [tuple(each) for each in entry["parameters"]]
    ours = parameters_of(owner, name)
    if name.startswith("__") and name != "__init__":
        is_inherited = member is getattr(object, name, None) and name in ("__eq__", "__hash__")
        return "missing" if is_inherited else None
    if ours is None:
        return None if not theirs and callable(member) else f"takes no {show(theirs)}"
    return None if accepts(ours, theirs) else f"takes {show(ours)}, not {show(theirs)}"


def accepts(ours: list[Parameter], theirs: list[Any]) -> bool:
    if len(ours) < len(theirs):
        return False
    for (name, kind, default), (our_name, our_kind, our_default) in zip(theirs, ours, strict=False):
        same_name = name == our_name or kind.startswith("VAR_")
        if not (same_name and kind == our_kind and default in (None, our_default)):
            return False
    return all(default or kind.startswith("VAR_") for _, kind, default in ours[len(theirs) :])


def show(parameters: list[Any]) -> str:
    stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}
    shown = (
        stars.get(kind, "") + name + (f"={default}" if default else "")
        for name, kind, default in parameters
    )
    return f"({', '.join(shown)})"


def compare(entries: list[Entry]) -> list[tuple[Entry, str]]:
    """The entries that differ and how, but for members of what is absent and inherited repeats."""
    found = []
    absent: set[tuple[str, str]] = set()
    seen = set()
    for entry in entries:
        module, name = entry["module"], entry["name"]
        if name and (module, name.rpartition(".")[0]) in absent:
            absent.add((module, name))
        elif problem := difference(entry):
            absent.add((module, name))
            if (key := (entry.get("origin") or (module, name), problem)) not in seen:
                seen.add(key)
                found.append((entry, problem))
    return found


def is_listed(entry: Entry, problem: str, page: str) -> bool:
    """Whether one line of the page names it. Stand-ins may be listed by their module."""
    name, module = entry["name"], entry.get("home", entry["module"]).removeprefix("pyflink.")
    spellings = [set(name.removesuffix(".__init__").split(".")) if name else {module}]
    if problem == "raises UnsupportedError":
        spellings.append({f"{module.removeprefix('datastream.')}.*"})
    for line in page.splitlines():
        quoted = set(re.findall(r"`([\w.*]+)", line))
        quoted |= {part for each in quoted for part in each.split(".")}
        if any(spelling <= quoted for spelling in spellings):
            return True
    return False


def main() -> int:
    if sys.argv[1:] == ["--describe"]:
        json.dump([describe_pyflink(), importable_names()], sys.stdout)
        return 0
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="a Python that can import pyflink")
    parser.add_argument("--check", type=Path, metavar="PAGE", help="fail on what PAGE leaves out")
    parser.add_argument("--names", action="store_true", help="list what each module can give")
    arguments = parser.parse_args()
    command = [arguments.python, __file__, "--describe"]
    try:
        entries, names = json.loads(subprocess.check_output(command))
    except (OSError, subprocess.CalledProcessError) as error:
        parser.exit(2, f"{arguments.python} could not describe PyFlink: {error}\n")
    if arguments.names:
        for module, its_names in names.items():
            print(textwrap.fill(" ".join([module, *its_names]), 100, subsequent_indent="    "))
        return 0
    found = compare(entries)
    summary = f"{len(entries):,} names compared, {len(found)} differ"
    if arguments.check:
        page = arguments.check.read_text(encoding="utf-8")
        found = [each for each in found if not is_listed(*each, page)]
        summary += f", {len(found)} of them not in {arguments.check}"
    for entry, problem in found:
        print(f"{entry['module']}.{entry['name']}".rstrip("."), problem, sep=": ")
    print(summary)
    return 1 if arguments.check and found else 0


if __name__ == "__main__":
    sys.exit(main())

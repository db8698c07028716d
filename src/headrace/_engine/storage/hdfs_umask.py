"""Hadoop's umask. It is the client's job to apply it, and hdfs-native does not."""

import os
import re
from collections.abc import Mapping
from xml.etree import ElementInclude, ElementTree

from headrace._engine.core.errors import InvalidJobError

_KEY = "fs.permissions.umask-mode"
_CLAUSE = r"([ugoa]*)([+=-])([rwx]*)"


def configured_umask(folder: str | None, overrides: Mapping[str, str]) -> int:
    """`folder` holds Hadoop's configuration."""
    text = (overrides.get(_KEY) or (folder and _from_files(folder)) or "022").strip()
    if re.fullmatch(r"0?[0-7]{3}", text):
        return int(text, 8)
    if not re.fullmatch(rf"({_CLAUSE}[,\s]*)+", text):
        raise InvalidJobError(
            f"{_KEY} must be three octal digits, such as 027, or the permissions to keep, such as "
            f"u=rwx,g=rx,o=, but is {text!r}"
        )
    kept = dict.fromkeys("ugo", "")
    for who, sign, rights in re.findall(_CLAUSE, text):
        kept |= dict.fromkeys(who.replace("a", "ugo") or "ugo", "" if sign == "-" else rights)
    return int("".join("01"[right not in kept[who]] for who in "ugo" for right in "rwx"), 2)


def _from_files(folder: str) -> str | None:
    """A later value replaces an earlier one, unless that is marked as final."""
    value = None
    for path in filter(os.path.exists, (f"{folder}/core-site.xml", f"{folder}/hdfs-site.xml")):
        try:
            root = ElementTree.parse(path).getroot()
            ElementInclude.include(root, _included, base_url=path)  # type: ignore[arg-type]
        except (OSError, SyntaxError) as error:
            raise InvalidJobError(f"{path} cannot be read: {error}") from None
        for each in root.iter("property"):
            if each.findtext("name", "").strip() == _KEY:
                value = each.findtext("value")
                if each.findtext("final", "").strip() == "true":
                    return value
    return value


def _included(path: str, *_: object) -> ElementTree.Element:
    """An included file is often optional."""
    return (
        ElementTree.parse(path).getroot() if os.path.exists(path) else ElementTree.Element("none")
    )

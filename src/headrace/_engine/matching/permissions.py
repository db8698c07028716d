"""What the user has allowed a start to drop or to keep, and how the command line names it."""

import re

from headrace._engine.checkpoint.metadata import Metadata
from headrace._engine.checkpoint.operator_ids import uid_in
from headrace._engine.core import options
from headrace._engine.core.errors import RestoreError
from headrace._engine.core.settings import Settings
from headrace._engine.matching.report import short

Target = tuple[str, str | None]
"""A saved operator's id, and one of its states or None for all."""

_UNLISTABLE = re.compile(r"[,;]|^\s|\s$|^-|^$")


def operators_called(metadata: Metadata, word: str) -> list[str]:
    """The ids of the saved operators with this uid or id, or else with this name."""
    operators = metadata.operators
    by_id = [key for key in operators if word in (key, uid_in(key))]
    named = [key for key, each in operators.items() if each.name == word]
    return by_id[:1] or [key for key in named if operators[key].state_names] or named


class Permissions:
    """A flag that stays in a service's command must not drop new state at each restart. So the
    checkpoints note the words that their job was given, and those words drop nothing again unless
    the start would otherwise be refused."""

    def __init__(self, metadata: Metadata, settings: Settings) -> None:
        self._metadata = metadata
        self._drops, self._keeps = settings[options.DROP_STATE], settings[options.KEEP_STATE]
        self.allows_any_loss = settings[options.ALLOW_NON_RESTORED_STATE]
        new_words = [word for word in self._drops if word not in metadata.dropped]
        self.ordered = {target for word in new_words for target in self._targets(word)}
        """What is dropped whether or not it fits."""
        self._droppable = {t for word in self._drops for t in self._targets(word, may_be_old=True)}
        self._keepable = {t for word in self._keeps for t in self._targets(word, may_be_old=True)}
        self.unknown = [w for w in new_words if not self._targets(w) and not self._is_field(w)]

    def may_drop(self, saved_id: str, state: str | None) -> bool:
        return not self._droppable.isdisjoint({(saved_id, None), (saved_id, state)})

    def may_keep(self, saved_id: str, state: str | None) -> bool:
        return not self._keepable.isdisjoint({(saved_id, None), (saved_id, state)})

    def may_drop_field(self, field: str) -> bool:
        return self.allows_any_loss or field in self._drops

    def may_keep_field(self, field: str) -> bool:
        return field in self._keeps

    def handle(self, saved_id: str, state: str | None = None) -> str:
        """The plainest word that names it and nothing else."""
        words = uid_in(saved_id), self._metadata.operators[saved_id].name
        fitting = (
            word
            for word in words
            if word
            and not _UNLISTABLE.search(word)
            and operators_called(self._metadata, word) == [saved_id]
        )
        word = next(fitting, saved_id)
        return word if state is None else f"{word}/{short(state)}"

    def _targets(self, word: str, may_be_old: bool = False) -> list[Target]:
        """The names of operators and of states may have slashes themselves."""
        operators = self._metadata.operators
        found: list[Target] = [(key, None) for key in operators_called(self._metadata, word)]
        for slash in () if found else re.finditer("/", word):
            for key in operators_called(self._metadata, word[: slash.start()]):
                states = operators[key].state_names
                found += [(key, n) for n in states if word[slash.end() :] in (n, short(n))]
        if len(found) > 1 and not may_be_old:
            ids = ", ".join(key for key, _ in found)
            raise RestoreError(f"{word!r} fits several saved operators: name one by its id: {ids}")
        return found if len(found) == 1 else []

    def _is_field(self, word: str) -> bool:
        parts = (part for each in self._metadata.operators.values() for part in each.subtasks)
        return any(
            word == f"{name.partition(':')[2]}.{field}"
            for part in parts
            for name, layout in part.classes.items()
            for field, _ in layout
        )

"""The one form in which every state of every operator is declared."""

from typing import NamedTuple


class Declaration(NamedTuple):
    """What a state holds. In a `scoped` one, each entry's key is a tuple led by the record key."""

    kind: str
    scoped: bool = False
    expiring: bool = False

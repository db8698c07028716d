"""The words of state that a call has overwritten, so that it can be taken back.

A journal is a count, and then an address and the word that was there for each.
"""

from headrace._engine.native.backend.primitives import inline, load, store

MAX_NOTES = 1 << 14


@inline
def note(journal: int, address: int) -> None:
    """There must be room."""
    count = load(journal, 0)
    store(journal, 1 + 2 * count, address)
    store(journal, 2 + 2 * count, load(address, 0))
    store(journal, 0, count + 1)


def undo(journal: int) -> None:
    count = load(journal, 0)
    while count:
        count -= 1
        store(load(journal, 1 + 2 * count), 0, load(journal, 2 + 2 * count))
    store(journal, 0, 0)

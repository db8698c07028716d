"""How many bytes a file's reader gives to a native parser at a time."""

from headrace._engine.core.formats import FULL_PACKED_BYTES

_MAX_BYTES, _ENOUGH_RECORDS = 2**20, 4096


def next_block_size(size: int, records: int) -> int:
    """The size of the block that follows one of this size, which had so many records.

    A small block stays in the processor's cache. But each block costs some Python, so the blocks of
    a file with long lines grow further.
    """
    if size < FULL_PACKED_BYTES or records < _ENOUGH_RECORDS:
        return min(2 * size, _MAX_BYTES)
    return size

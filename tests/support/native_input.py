"""Seeing how many records a source hands to native code without making objects of them."""

from contextlib import contextmanager
from unittest import mock

from headrace._engine.native.chain import NativeChain
from headrace._engine.native.rows import Rows


@contextmanager
def packed_input():
    """Gathers the sizes of such batches in this process."""
    sizes, process = [], NativeChain.process

    def counting(chain, batch, input_index, start, stop):
        if chain._source and isinstance(batch.values, Rows):
            sizes.append(stop - start)
        return process(chain, batch, input_index, start, stop)

    with mock.patch.object(NativeChain, "process", counting):
        yield sizes

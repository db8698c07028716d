"""A state's time to live, as a compiled call sees it. `state.expiry` has the rules.

The time stands still during a call, and a time to live is never 0. So whatever the call has written
or renewed has not expired, and only what it found in the state may have.
"""

from headrace._engine.native.backend.ir import Flag, Word
from headrace._engine.native.stages.kernel import NOW, Kernel
from headrace._engine.state.expiry import Expiry

_FOR_EVER = 2**62


class Lifetime:
    def __init__(self, k: Kernel, expiry: Expiry) -> None:
        self.renews_on_read, self.shows_expired = expiry.refreshes, expiry.shows_expired
        self.now = k.frame_word(NOW)
        self.cutoff = k.b.sub(self.now, min(expiry.ttl_ms, _FOR_EVER))
        self._b = k.b

    def has_expired(self, stamp: Word) -> Flag:
        return self._b.test("sle", stamp, self.cutoff)

"""The cost of lending state to interpreted calls.

An interpreted call gets its key's state as objects, and gives it back as rows. That takes time in
proportion to the state, however little of it the call uses. The cost is counted in bytes, and each
call earns about what the interpreter would have spent on it.
"""

_EARNED_PER_CALL = 256
_BYTES_PER_ENTRY = 2048
"""What finding and converting one more entry costs, whatever its size."""
_ALLOWANCE = 32 << 20
"""Lending this much takes about as long as planning the chain anew."""
_SAVED_LOANS = 8
"""A calm spell may save up for so many loans of any size, beyond the allowance."""


class LendingAccount:
    """`entries_per_call` is how many entries a call uses on either tier."""

    def __init__(self, entries_per_call: int = 1) -> None:
        self._entries_per_call = entries_per_call
        self._credit, self._calls = _ALLOWANCE, 0

    def can_afford(self, size: int, entries: int, calls: int) -> bool:
        """Charge one loan. `calls` is how many the stage has had in all."""
        cost = size + _BYTES_PER_ENTRY * max(entries - self._entries_per_call - 1, 0)
        earned = (calls - self._calls) * _EARNED_PER_CALL * self._entries_per_call
        self._credit = min(self._credit + earned, _ALLOWANCE + _SAVED_LOANS * cost) - cost
        self._calls = calls
        return self._credit >= 0

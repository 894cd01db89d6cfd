"""A rate limit that allows bursts."""

import time


class TokenBucket:
    """Holds up to `capacity` tokens, and refills in `period_s`. It can be overdrawn 24 times."""

    def __init__(self, capacity: float, period_s: float, spent: float = 0) -> None:
        self._capacity, self._period_s = capacity, period_s
        self._updated_at, self._balance = time.monotonic(), max(0, capacity - spent)

    def get_level(self) -> float:
        """Return the available share of a burst, which is negative after an overdraft."""
        balance, updated_at = self._balance, self._updated_at
        return min(1, balance / self._capacity + (time.monotonic() - updated_at) / self._period_s)

    def can_spend(self, amount: float, reserved_share: float = 0) -> bool:
        return self.get_level() - amount / self._capacity >= reserved_share

    def spend_tokens(self, amount: float) -> None:
        balance = self.get_level() * self._capacity - amount
        self._updated_at, self._balance = time.monotonic(), max(balance, -24 * self._capacity)

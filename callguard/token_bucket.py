"""Token-bucket rate limiting."""


class TokenBucket:
    """Holds up to `burst` tokens and refills at `rate_per_s`."""

    def __init__(self, rate_per_s: float, burst: float) -> None:
        self._rate_per_s, self._burst = rate_per_s, burst
        self._token_count, self._updated_at_s = burst, 0.0

    def take(self, now_s: float, amount: float = 1) -> bool:
        """Return whether `amount` tokens are available at `now_s`, and remove them if so."""
        self._token_count, self._updated_at_s = (
            min(self._burst, self._token_count + (now_s - self._updated_at_s) * self._rate_per_s),
            now_s,
        )
        if amount > self._token_count:
            return False
        self._token_count -= amount
        return True

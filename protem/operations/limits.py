"""The limits on how much a caller may send, and how often."""

import time

from pydantic.alias_generators import to_camel

from protem.domain.errors import Invalid, TooMany
from protem.settings import Settings


class RateLimiter:
    """A bucket of one second's calls for each valid token, on this replica."""

    def __init__(self, per_second: int) -> None:
        self._per_second = per_second
        self._cost = 1 / per_second
        self._full_at: dict[str, float] = {}
        self._prune_at = 10_000

    def allows(self, token_id: str) -> bool:
        now = time.monotonic()
        full_at = self._full_at.get(token_id, 0.0)
        if full_at < now:
            full_at = now
            if len(self._full_at) > self._prune_at:
                self._full_at = {key: at for key, at in self._full_at.items() if at > now}
                self._prune_at = 10_000 + 2 * len(self._full_at)
        elif full_at - now >= 1:
            return False
        self._full_at[token_id] = full_at + self._cost
        return True

    def refusal(self) -> TooMany:
        return TooMany(
            "rate_limited", f"This token is over {self._per_second} calls a second. Slow down."
        )


def longest(settings: Settings, field: str) -> int:
    if field == "reason":
        return settings.max_reason_chars
    return settings.max_resource_chars if field == "resource" else settings.max_name_chars


def check_lengths(settings: Settings, fields: dict[str, object]) -> None:
    for field, value in fields.items():
        if isinstance(value, str) and len(value) > (limit := longest(settings, field)):
            raise Invalid(
                "too_long", f"{to_camel(field)} has {len(value)} characters. The limit is {limit}."
            )

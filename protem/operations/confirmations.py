"""Asking a grant's workflow before this process first allows under it.

The answer can only veto. A yes may be remembered, because every end of a grant reaches the store
first, and each decision reads the store.
"""

import asyncio

from protem.domain.access import Candidate
from protem.operations.temporal import Workflows


class Confirmations:
    def __init__(self, workflows: Workflows, *, remember: bool) -> None:
        self._workflows = workflows
        self._remember = remember
        self._asking: dict[object, asyncio.Task[bool]] = {}
        self._prune_at = 1000
        self.confirmed: dict[str, int] = {}
        """When each confirmed grant expires, by id."""

    def ask(self, grant: Candidate, now: int) -> asyncio.Task[bool]:
        key = grant.id if self._remember else object()
        if key not in self._asking:
            self._asking[key] = asyncio.create_task(self._ask(key, grant, now))
        return self._asking[key]

    async def _ask(self, key: object, grant: Candidate, now: int) -> bool:
        try:
            live = await self._workflows.says_live(grant.id)
        finally:
            del self._asking[key]
        if live and self._remember:
            if len(self.confirmed) > self._prune_at:
                self.confirmed = {id: end for id, end in self.confirmed.items() if end > now}
                self._prune_at = 1000 + 2 * len(self.confirmed)
            self.confirmed[grant.id] = grant.due_at
        return live

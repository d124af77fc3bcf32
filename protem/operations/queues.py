"""What waits, what is live and what has ended, as far as one person may see."""

from dataclasses import dataclass
from functools import partial

from protem.domain import authority
from protem.domain.delegation import Delegation, DelegationKind
from protem.domain.text import person_name
from protem.operations.context import Caller, Context, View
from protem.operations.delegations import within_sight
from protem.store import delegations, queues
from protem.store.queues import Section

_MOST_COUNTED = 1000
_MOST_ENDED = 200


@dataclass(frozen=True, slots=True)
class Listing:
    items: list[Delegation]
    count: int
    """Of this page and those after it. It is only a lower bound unless `exact`."""
    exact: bool
    cursor: int | None


class Queues:
    def __init__(self, ctx: Context, caller: Caller, view: View) -> None:
        self._store = ctx.store
        self._people = view.org.people
        self._within = within_sight(view.org, caller.name)
        self._may_see = partial(authority.may_see, view.org, caller.name)

    async def read(
        self,
        section: Section,
        kind: DelegationKind,
        size: int,
        *,
        term: str | None = None,
        before: int | None = None,
    ) -> Listing:
        most = _MOST_ENDED if section == "history" else _MOST_COUNTED
        matching = queues.search(term, self._called(term)) if term else None
        read = await queues.entries(
            self._store,
            section,
            kind,
            within=self._within,
            matching=matching,
            before=before,
            limit=most,
        )
        seen = [e for e in read if self._may_see(e)]
        page, exact = seen[:size], len(read) < most
        cursor = None if exact else read[-1].place
        if page and len(seen) > size:
            cursor = page[-1].place
        whole = {d.id: d for d in await delegations.get_many(self._store, [e.id for e in page])}
        return Listing([whole[e.id] for e in page], len(seen), exact, cursor)

    def _called(self, term: str) -> list[str]:
        """Cards show display names, so those are what people type."""
        name = person_name(term)
        shown_so = (
            p.name for p in self._people.values() if person_name(p.display_name or "") == name
        )
        return [name, *shown_so]

    async def by_id(self, ids: list[str]) -> list[Delegation]:
        found = await delegations.get_many(self._store, ids)
        return [d for d in found if self._may_see(d)]

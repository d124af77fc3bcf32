"""`/approvals` and `/egress`: what waits, what is live and what has ended."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field, StringConstraints

from protem.console.rendering import redirect
from protem.console.visits import QUEUE_PAGES, Visit, Visiting
from protem.domain.delegation import DelegationKind
from protem.operations.briefing import Briefer, Briefing
from protem.operations.queues import Listing
from protem.store.queues import Section

router = APIRouter()

_OVERVIEW: dict[Section, int] = {"pending": 10, "active": 8, "history": 8}
_PAGE_SIZE = 25
# A card shows this much of arguments or a body. What is longer is decided on its own page.
_CARD_BYTES = 2048

_Text = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=256, pattern=r"^[^\x00-\x1f]*$")
]


class _Wanted(BaseModel):
    show: Section | None = None
    q: _Text = ""
    cursor: int | None = Field(default=None, ge=0, le=2**62)
    keep: list[_Text] = Field(default=[], max_length=2 * _PAGE_SIZE)
    """Items, as `<section>:<id>`, that someone is looking at and that must not vanish."""


@dataclass(frozen=True, slots=True)
class _Shown:
    listing: Listing
    items: list[Briefing]
    kept: set[str]


@router.get("/")
async def home() -> Response:
    return redirect(QUEUE_PAGES["grant"])


@router.get(QUEUE_PAGES["grant"])
async def approvals(visit: Visiting, wanted: Annotated[_Wanted, Query()]) -> Response:
    return await _queue(visit, "grant", wanted)


@router.get(QUEUE_PAGES["hold"])
async def egress(visit: Visiting, wanted: Annotated[_Wanted, Query()]) -> Response:
    return await _queue(visit, "hold", wanted)


async def _queue(visit: Visit, kind: DelegationKind, wanted: _Wanted) -> Response:
    briefer = Briefer(visit.ctx, visit.caller, visit.view)
    sections: dict[Section, _Shown] = {}
    for section, size in ({wanted.show: _PAGE_SIZE} if wanted.show else _OVERVIEW).items():
        listing = await visit.queues.read(
            section, kind, size, term=wanted.q, before=wanted.cursor if wanted.show else None
        )
        prefix = f"{section}:"
        kept = {key.removeprefix(prefix) for key in wanted.keep if key.startswith(prefix)}
        kept -= {d.id for d in listing.items}
        # A delegation moves on from a section, and never back to an earlier one.
        moved = await visit.queues.by_id(list(kept))
        items = listing.items + [d for d in moved if section == "pending" or d.status != "pending"]
        items.sort(key=lambda d: -(d.changed_seq if section == "history" else d.ordinal))
        body = range(_CARD_BYTES) if section == "pending" else range(0)
        briefings = [await briefer.on(d, body=body, whole_only=True) for d in items]
        sections[section] = _Shown(listing, briefings, kept)
    return await visit.page(
        "queue.html",
        kind=kind,
        here=QUEUE_PAGES[kind],
        wanted=wanted,
        sections=sections,
        card_bytes=_CARD_BYTES,
    )

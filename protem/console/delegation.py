"""`/approvals/{id}`: one delegation, and the forms that approve, deny and revoke it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import astuple
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from protem.api.routing import Id
from protem.console import forms
from protem.console.rendering import attachment, redirect
from protem.console.signin import Session
from protem.console.visits import QUEUE_PAGES, Visit, Visiting
from protem.domain.delegation import Delegation
from protem.domain.errors import Conflict, Forbidden, Invalid, NotFound
from protem.domain.messages.delegations import Approval, Denial, Revocation
from protem.domain.organisation import APPROVE
from protem.operations import delegations, revocation, votes
from protem.operations.briefing import Briefer
from protem.operations.evidence import evidence
from protem.store import holds

router = APIRouter(prefix="/approvals/{id}")

_PART_BYTES = 64 * 1024


@router.get("")
async def delegation(
    visit: Visiting, id: Id, part: Annotated[int, Query(ge=1, le=2**14)] = 1
) -> Response:
    return await _page(visit, id, part=part)


@router.post("/approve")
async def approve(visit: Visiting, session: Session, id: Id) -> Response:
    async def vote(d: Delegation) -> None:
        await votes.approve(visit.ctx, visit.caller, id, _terms_seen(d, session.form))

    return await _answer(visit, session, id, vote)


@router.post("/deny")
async def deny(visit: Visiting, session: Session, id: Id) -> Response:
    async def refuse(_: Delegation) -> None:
        await votes.deny(visit.ctx, visit.caller, id, forms.read(Denial, session.form))

    return await _answer(visit, session, id, refuse)


@router.post("/revoke")
async def revoke(visit: Visiting, session: Session, id: Id) -> Response:
    async def end(_: Delegation) -> None:
        body = forms.read(Revocation, {**session.form, "id": id})
        await revocation.revoke(visit.ctx, visit.caller, body)

    return await _answer(visit, session, id, end)


@router.get("/evidence")
async def evidence_file(visit: Visiting, id: Id) -> Response:
    d = await _find(visit, id)
    file = await evidence(visit.ctx, visit.caller, d.id)
    return Response(file, 200, attachment(f"{d.id}.evidence.json"), "application/json")


@router.get("/body")
async def held_body(visit: Visiting, id: Id) -> Response:
    d = await _find(visit, id)
    held, _ = await holds.request(visit.ctx.store, d.ordinal)
    if held is None:
        raise NotFound("not_found", "This delegation holds no request, so it has no body.")
    return Response(held.body, 200, attachment(f"{d.id}.body"), "application/octet-stream")


def _terms_seen(d: Delegation, form: Mapping[str, str]) -> Approval:
    """The vote names its terms, so that `lifecycle.narrow` checks them again under the lock."""
    hidden = {name: form.get(f"seen.{name}", "") for name in ("resource", "ttlSeconds", "maxUses")}
    seen = forms.read(Approval, hidden)
    as_seen = (seen.resource, seen.ttl_seconds, seen.max_uses)
    if d.status == "pending" and as_seen != astuple(d.terms):
        raise Conflict(
            "terms_changed",
            "The terms changed while you were reading, so your approval was not recorded. "
            "Check them, and approve again.",
        )
    narrowed = forms.read(Approval, form)
    return seen.model_copy(update=narrowed.model_dump(exclude_none=True))


async def _answer(
    visit: Visit, session: Session, id: str, act: Callable[[Delegation], Awaitable[None]]
) -> Response:
    d = await _find(visit, id)
    try:
        await act(d)
    except (Conflict, Forbidden, Invalid) as error:
        return await _page(visit, id, error.status, problem=error.message, typed=session.form)
    return redirect(f"/approvals/{d.id}")


async def _find(visit: Visit, id: str) -> Delegation:
    try:
        return await delegations.get(visit.ctx, visit.caller, id)
    except NotFound as error:
        raise NotFound(
            error.code,
            f"There is no such delegation, or {visit.caller.name} may not see it. It is shown to "
            "the agent's owner, the person it acts for, operators, auditors, and those who may "
            f"approve it, which takes {APPROVE} and a scope of its scenario.",
        ) from None


async def _page(
    visit: Visit, id: str, status: int = 200, part: int = 1, **context: Any
) -> Response:
    d = await _find(visit, id)
    body = range((part - 1) * _PART_BYTES, part * _PART_BYTES)
    return await visit.page(
        "delegation.html",
        status,
        here=QUEUE_PAGES[d.kind],
        b=await Briefer(visit.ctx, visit.caller, visit.view).on(d, body=body),
        part=part,
        part_bytes=_PART_BYTES,
        **context,
    )

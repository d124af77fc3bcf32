"""Tokens, agents, suspensions and the organisation file."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import Query, Request, Response

from protem.api.delegations import view
from protem.api.routing import Ctx, Id, Who, api_router, failures, read_body
from protem.domain import orgfile
from protem.domain.messages import Page
from protem.domain.messages.delegations import moment
from protem.domain.messages.identity import (
    AgentFilter,
    AgentView,
    Applied,
    ApplyOptions,
    ChangeView,
    Ending,
    Enrolment,
    NewToken,
    Outcome,
    Suspension,
    TokenFilter,
    TokenRequest,
    TokenView,
    WhoAmI,
)
from protem.domain.text import to_datetime
from protem.operations import agents, identity, organisation
from protem.operations.decisions import unauthenticated
from protem.store.tokens import Token

router = api_router("Organisation")


def _fields(token: Token) -> dict[str, Any]:
    times = ("created_at", "expires_at", "revoked_at")
    return {name: getattr(token, name) for name in TokenView.model_fields} | {
        name: moment(getattr(token, name)) for name in times
    }


@router.get("/whoami")
async def whoami(ctx: Ctx, caller: Who) -> WhoAmI:
    """Whose token this is."""
    org = (await ctx.view()).org
    kind, person = org.kind_of(caller.name), org.people.get(caller.name)
    if kind is None:
        raise unauthenticated()
    return WhoAmI(
        name=caller.name,
        kind=kind,
        scopes=sorted(person.scopes) if person else [],
        token_id=caller.id,
        expires_at=to_datetime(caller.expires_at),
    )


@router.post("/tokens", status_code=201, responses=failures(404))
async def create_token(ctx: Ctx, caller: Who, body: TokenRequest) -> NewToken:
    """Issue a token. For administrators."""
    token, secret = await identity.issue_token(ctx, caller, body)
    return NewToken(token=secret, **_fields(token))


@router.get("/tokens")
async def list_tokens(
    ctx: Ctx, caller: Who, wanted: Annotated[TokenFilter, Query()]
) -> Page[TokenView]:
    """An administrator sees all, and anyone else their own."""
    items, cursor = await identity.list_tokens(ctx, caller, wanted)
    return Page[TokenView].of([TokenView(**_fields(token)) for token in items], cursor)


@router.delete("/tokens/{id}", responses=failures(404))
async def revoke_token(ctx: Ctx, caller: Who, id: Id) -> TokenView:
    """Revoke a token, and the console sessions opened with it. Safe to repeat."""
    return TokenView(**_fields(await identity.revoke_token(ctx, caller, id)))


@router.get("/agents")
async def list_agents(
    ctx: Ctx, caller: Who, wanted: Annotated[AgentFilter, Query()]
) -> Page[AgentView]:
    """The agents that the caller owns, serves or oversees, by name."""
    return await agents.list_agents(ctx, caller, wanted)


@router.put("/agents/{name}/key", responses=failures(404))
async def enrol_agent(ctx: Ctx, caller: Who, name: Id, body: Enrolment) -> Outcome:
    """Set an agent's public key. Replacing one ends its delegations. For administrators."""
    return await agents.enrol(ctx, caller, name, body.did)


@router.post("/suspensions", responses=failures(404))
async def suspend(ctx: Ctx, caller: Who, body: Suspension) -> Outcome:
    """Suspend an agent or a person, and end every delegation that rests on them."""
    return await agents.suspend(ctx, caller, body.name)


@router.delete("/suspensions/{name:path}", responses=failures(404))
async def reinstate(ctx: Ctx, caller: Who, name: Id) -> Outcome:
    """Lift a suspension. What it ended stays ended."""
    return await agents.reinstate(ctx, caller, name)


@router.get("/organisation", response_model=dict[str, Any])
async def get_organisation(ctx: Ctx, caller: Who) -> Response:
    """The organisation file in force, as JSON. For administrators and auditors."""
    return Response(await organisation.show(ctx, caller), media_type="application/json")


@router.put(
    "/organisation",
    responses=failures(409),
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {"application/yaml": {"schema": {"type": "string"}}},
        }
    },
)
async def apply_organisation(
    ctx: Ctx, caller: Who, request: Request, options: Annotated[ApplyOptions, Query()]
) -> Applied:
    """Apply the organisation file, and end the delegations that lose their authority by it."""
    await organisation.require_admin(ctx, caller)
    data = await read_body(request, orgfile.MAX_BYTES)
    plan = await organisation.apply(ctx, caller, data, dry_run=options.dry_run)
    return Applied(
        dry_run=options.dry_run,
        changes=[ChangeView(**asdict(change)) for change in plan.changes],
        ends=[Ending(delegation=view(ctx, d), why=why) for d, why in plan.ends],
    )

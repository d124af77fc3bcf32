"""Enrolling agents, and suspending agents and people."""

from dataclasses import replace

from protem.credentials.dids import public_jwk_of
from protem.domain.errors import Invalid, NotFound, ProtemError
from protem.domain.messages import Page
from protem.domain.messages.identity import AgentFilter, AgentView, Outcome
from protem.domain.organisation import ADMIN, OPERATE
from protem.domain.record import Event
from protem.operations.change import Change
from protem.operations.context import Caller, Context, require
from protem.operations.identity import known_name
from protem.operations.revocation import end_all, unbacked
from protem.store import delegations, organisation, tokens


async def list_agents(ctx: Context, caller: Caller, wanted: AgentFilter) -> Page[AgentView]:
    org = (await ctx.view()).org
    is_admin = org.holds(caller.name, ADMIN)
    names = [name for name in org.agents if is_admin or org.may_ask_about(caller.name, name, None)]
    end = wanted.cursor + wanted.limit
    cursor, names = end if end < len(names) else None, sorted(names)[wanted.cursor : end]
    dids = await organisation.dids(ctx.store, names)
    items = [
        AgentView(
            name=name,
            owner=org.agents[name].owner,
            services=sorted(org.agents[name].services),
            did=dids.get(name),
            suspended=name in org.suspended,
        )
        for name in names
    ]
    return Page[AgentView].of(items, cursor)


async def enrol(ctx: Context, caller: Caller, name: str, did: str) -> Outcome:
    async with ctx.change(caller) as change:
        require(change.org, caller, "lacks_admin_scope", ADMIN)
        return Outcome(name=name, revoked=await set_key(change, name, did, caller.name))


async def set_key(change: Change, name: str, did: str, by: str) -> int:
    """A new key ends what was lent to the holder of the old one. Returns how many that was."""
    if name not in change.org.agents:
        raise NotFound("unknown_name", "The organisation file has no such agent. Add it first.")
    try:
        public_jwk_of(did)
    except ProtemError as error:
        raise Invalid(error.code, error.message) from None
    before = await organisation.did_of(change.db, name)
    if before == did:
        return 0
    await organisation.enrol(change.db, name, did)
    change.append_about(name, "agent_enrolled", by, did=did)
    held = await delegations.in_effect(change.db, change.now, actor=name) if before else []
    return await end_all(change, ((d, f"{name} has a new key.") for d in held), by)


async def suspend(ctx: Context, caller: Caller, typed: str) -> Outcome:
    async with ctx.change(caller) as change:
        require(change.org, caller, "lacks_operate_scope", OPERATE, ADMIN)
        name = known_name(change.org, typed)
        if name == caller.name:
            raise Invalid("self_suspension", "You could not undo that. Ask another operator.")
        if name in change.org.suspended:
            return Outcome(name=name, revoked=0)
        await organisation.suspend(change.db, name)
        await tokens.revoke_sessions_of(change.db, name, change.now)
        _record(change, "suspended", name, caller)
        after = replace(change.org, suspended=change.org.suspended | {name})
        lost = await unbacked(change.db, change.now, after)
        endings = ((d, f"{name} was suspended.") for d, _ in lost)
        return Outcome(name=name, revoked=await end_all(change, endings, caller.name))


async def reinstate(ctx: Context, caller: Caller, typed: str) -> Outcome:
    """What the suspension ended stays ended."""
    async with ctx.change(caller) as change:
        require(change.org, caller, "lacks_operate_scope", OPERATE, ADMIN)
        name = known_name(change.org, typed)
        if name in change.org.suspended:
            await organisation.reinstate(change.db, name)
            _record(change, "reinstated", name, caller)
        return Outcome(name=name, revoked=0)


def _record(change: Change, event: Event, name: str, caller: Caller) -> None:
    change.append_about(name, event, caller.name)
    change.tx.outdate_organisation()

"""Fills a stopped Protem's store with a past, through the code that writes a real one.

The delegations have all ended, and have no workflows, as if Temporal had dropped them.
"""

import random
from typing import Any

from bench.workload import ACTION, AGENTS, SERVICE
from protem.domain import lifecycle
from protem.domain.delegation import Delegation, Terms, Vote
from protem.domain.record import Record
from protem.operations import indexing, settling
from protem.operations.change import Change
from protem.operations.context import Context, open_context
from protem.settings import Settings
from protem.store import decisions, delegations, progress
from tests.support.cast import ADMIN, ETHAN, MAYA, TRIAGE

PEOPLE = 10_000
_RECORDS_EACH = 50
_AT_ONCE = 200


def person(n: int) -> str:
    return f"person-{n}@northstar.example"


def add_people(file: dict[str, Any]) -> dict[str, Any]:
    """One in ten is a sponsor, and one in ten owns an agent."""
    for n in range(PEOPLE):
        file["people"][person(n)] = (
            {"scopes": ["deployments:*"]} if n % 10 else {"roles": ["sponsor"]}
        )
        if n % 10 == 1:
            file["agents"][f"agent-{n}"] = {"owner": person(n), "services": [SERVICE]}
    return file


async def fill(settings: Settings, count: int) -> None:
    """`count` delegations, and about fifty records for each."""
    chance = random.Random(1)
    async with open_context(settings) as ctx:
        for start in range(0, count, _AT_ONCE):
            async with ctx.change(announce=False) as change:
                for n in range(start, start + _AT_ONCE):
                    d = await _one_life(ctx, change, n, chance)
                    await progress.mark_caught_up(change.db, d.ordinal)
        await indexing.catch_up(ctx.store)


async def _one_life(ctx: Context, change: Change, n: int, chance: random.Random) -> Delegation:
    owner = chance.randrange(1, PEOPLE, 10)
    actor, subject = chance.choice(
        [(TRIAGE, ETHAN), (chance.choice(AGENTS), ETHAN), (f"agent-{owner}", person(owner))]
    )
    approver = chance.choice([MAYA, person(chance.randrange(0, PEOPLE, 10))])
    terms, now = Terms(f"{SERVICE}:/deployments/app-{n % 5000}", 300, None), change.now
    asked = Delegation(
        id=f"dlg-{chance.randbytes(8).hex()}",
        ordinal=0,
        kind="grant",
        actor=actor,
        requester=actor,
        subject=subject,
        task=f"OLD-{n // 3}",
        service=SERVICE,
        action=ACTION,
        requested=terms,
        arguments=None,
        args_digest=None,
        reason="The error rate rose after the last deploy, and a restart cleared it last time.",
        approvals_required=1,
        created_at=now,
        deadline=now + 3_600_000,
        due_at=now + 3_600_000,
    )
    d = await change.add(asked, None, note=asked.reason)
    await delegations.add_answer(change.db, d, approver)
    allow = n % 10 != 0
    if allow:
        voted = lifecycle.add_vote(d, Vote(approver, now, terms, ADMIN))
        d = await settling.make_live(ctx, change, await change.save(voted, "vote", approver))
    calls = _RECORDS_EACH - (4 if allow else 2)
    about = {"actor": actor, "subject": subject, "task": d.task, "resource": terms.resource}
    for _ in range(calls):
        change.append(
            Record(
                event="decision",
                action=ACTION,
                allow=allow,
                reason=None if allow else "pending",
                delegation_id=d.id,
                via="authz",
                spent=allow,
                **about,
            )
        )
    if not allow:
        return await change.end(lifecycle.deny(d, approver, "Not during the freeze.", now))
    await decisions.spend(change.db, {d.ordinal: calls}, now)
    return await change.revoke(await change.load(d.id), actor, None)

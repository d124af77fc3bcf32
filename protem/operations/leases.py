"""Letting one of an agent's processes at a time run a thread, and saying which threads are due.

A lease grants no authority, so it is not in the ledger.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from protem.domain import access
from protem.domain.errors import Forbidden, Invalid
from protem.domain.messages.leases import (
    MOST_CALLS,
    DueFilter,
    DueThread,
    DueThreads,
    Lease,
    LeaseView,
    PauseView,
    ServiceView,
)
from protem.domain.organisation import Organisation
from protem.operations.change import Change, no_such_delegation
from protem.operations.context import Caller, Context
from protem.operations.limits import check_lengths
from protem.settings import DAY
from protem.store import leases
from protem.store.keys import key_of

# Only a change to a delegation rings across replicas. Leases and pauses are looked for.
_LOOK_FOR_RELEASE_SECONDS = 0.05
_LOOK_FOR_PAUSE_SECONDS = 1.0
_KEEP_PAUSE_SECONDS = 30 * DAY
_SECONDS_A_LOOK = 0.005

_waiting = Counter[str]()


@contextmanager
def _among_waiting(agent: str) -> Iterator[Callable[[], float]]:
    """Gives the least time between two looks, so that an agent's many waits cost what a few do."""
    _waiting[agent] += 1
    try:
        yield lambda: (_waiting[agent] - 1) * _SECONDS_A_LOOK
    finally:
        _waiting[agent] -= 1


def _require_agent(org: Organisation, caller: Caller) -> None:
    if caller.name not in org.agents:
        raise Forbidden("actor_mismatch", "Only an agent has threads. Use the agent's token.")


async def lease(ctx: Context, caller: Caller, body: Lease) -> LeaseView:
    """Take, renew or let go of a lease, and with it change what the thread waits for."""
    for part in (body, *body.paused):
        check_lengths(ctx.settings, dict(part))
    key = key_of(caller.name, body.graph, body.thread)
    give_up = time.monotonic() + body.wait
    while True:
        async with ctx.change(caller) as change:
            _require_agent(change.org, caller)
            if await leases.holder(change.db, key, change.now) in (None, body.holder):
                until = change.now + round(body.seconds * 1000)
                await leases.hold(change.db, key, body.holder, until, change.now)
                if body.paused or body.answered or body.abandoned:
                    await _update_pauses(ctx, change, caller, key, body)
                pauses = await leases.pauses(change.db, key, change.now)
                return LeaseView(held=True, pauses=[PauseView(**p._asdict()) for p in pauses])
        with _among_waiting(caller.name) as gap:
            while await leases.holder(ctx.store, key, (await ctx.view()).now):
                if (left := give_up - time.monotonic()) <= 0 or ctx.changes.draining:
                    return LeaseView(held=False, pauses=[])
                await asyncio.sleep(min(left, max(_LOOK_FOR_RELEASE_SECONDS, gap())))


async def _update_pauses(
    ctx: Context, change: Change, caller: Caller, key: str, body: Lease
) -> None:
    before = await leases.pauses(change.db, key, change.now)
    paused = {pause.call_id: pause for pause in body.paused}
    replaced = {*paused, *body.answered, *body.abandoned}
    if len({p.call_id for p in before} - replaced) + len(paused) > MOST_CALLS:
        raise Invalid(
            "too_many_paused", f"{MOST_CALLS} calls may wait in a thread. Abandon some first."
        )
    await leases.forget(change.db, key, replaced)
    for id in {pause.delegation_id for pause in paused.values()}:
        if (await change.load(id)).actor != caller.name:
            raise no_such_delegation()
    queue = leases.queue_of(caller.name, body.graph)
    rows = [
        leases.PausedCall(key, id, queue, body.thread, p.checkpoint, p.delegation_id, change.now)
        for id, p in paused.items()
    ]
    kept = round((ctx.settings.pending_seconds + _KEEP_PAUSE_SECONDS) * 1000)
    await leases.add(change.db, rows, forget_before=change.now - kept)

    answered, abandoned = set(body.answered), set(body.abandoned)
    unwanted = {
        p.delegation_id
        for p in before
        if p.call_id in abandoned or (p.call_id in answered and not p.settled)
    }
    # Identical requests merge, so another call may still be waiting for the same one.
    for id in unwanted - await leases.awaited(change.db, unwanted):
        if (d := await change.load(id)).is_open:
            await change.revoke(d, caller.name, "The agent no longer waits for this call.")


async def due(ctx: Context, caller: Caller, wanted: DueFilter) -> DueThreads:
    """The threads that nobody holds, in which a call's delegation is no longer pending."""
    check_lengths(ctx.settings, dict(wanted))
    queue, give_up = leases.queue_of(caller.name, wanted.graph), time.monotonic() + wanted.wait
    with ctx.changes.watch() as changed, _among_waiting(caller.name) as gap:
        while True:
            changed.clear()
            view = await ctx.view()
            _require_agent(view.org, caller)
            settled = await leases.due(ctx.store, queue, view.now)
            free = [call for call in settled if (call.leased_until or 0) <= view.now]
            places = list(dict.fromkeys((call.thread, call.checkpoint) for call in free))
            version = key_of(*(part for place in places for part in place))
            left = give_up - time.monotonic()
            if (places and version != wanted.seen) or left <= 0 or ctx.changes.draining:
                items = [DueThread(thread=thread, checkpoint=at) for thread, at in places]
                return DueThreads(items=items, version=version)
            leased = len(free) < len(settled)
            look = _LOOK_FOR_RELEASE_SECONDS if leased else _LOOK_FOR_PAUSE_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, max(look, gap()))):
                    await asyncio.sleep(gap())
                    await changed.wait()


async def service(ctx: Context, caller: Caller, name: str) -> ServiceView:
    _, found = access.reach((await ctx.view()).org, caller.name, None, name)
    return ServiceView(name=found.name, enforced_by=found.enforced_by)

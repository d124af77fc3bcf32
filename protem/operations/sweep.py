"""The worker's sweep: it repeats the signals that were lost, and revives missing workflows."""

import asyncio
import logging
from itertools import count

from protem.operations import metrics
from protem.operations.context import Context
from protem.operations.delegations import record_expiries
from protem.store import delegations, progress

log = logging.getLogger(__name__)

_AT_ONCE = 20
_MOST_PER_SWEEP = 1000
# Equal counts can hide one workflow too many and one too few, so now and then names are compared.
_COMPARE_EVERY = 30


async def keep_sweeping(ctx: Context) -> None:
    for turn in count():
        try:
            await sweep(ctx, compare=turn % _COMPARE_EVERY == 0)
            metrics.SWEPT_AT.set_to_current_time()
        except Exception as error:
            log.warning("The sweep failed, and will run again: %r", error)
        await asyncio.sleep(ctx.settings.sweep_seconds)


async def sweep(ctx: Context, *, compare: bool) -> None:
    # What is newer than this is still in the hands of whoever changed it.
    settled = (await ctx.view()).now - round(ctx.settings.sweep_seconds * 1000)
    await record_expiries(ctx, settled)
    ids = list(await progress.behind(ctx.store, settled, _MOST_PER_SWEEP))
    if not ids and (
        compare or await ctx.workflows.count_running() != await progress.count_open(ctx.store)
    ):
        ids = list(await progress.open_ids(ctx.store) - await ctx.workflows.running())
    for start in range(0, len(ids), _AT_ONCE):
        some = await delegations.get_many(ctx.store, ids[start : start + _AT_ONCE])
        # The store shows that these need a run, whatever became of their last one.
        signals = (
            ctx.workflows.signal(d, even_if_completed=True) for d in some if d.created_at <= settled
        )
        if not all(await asyncio.gather(*signals)):
            return

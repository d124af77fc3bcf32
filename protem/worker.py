"""The worker: it runs the workflows, and the chores that are done behind the commit."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from protem.activities.notify import Notifier
from protem.activities.settle import Settler
from protem.operations import indexing, sweep, temporal
from protem.operations.context import Context
from protem.operations.notices import Notices, read_channels
from protem.workflows.delegation import DelegationWorkflow

log = logging.getLogger(__name__)

# Protem's workflow code keeps no global state, so it need not be imported again for each run.
RUNNER = SandboxedWorkflowRunner(
    restrictions=SandboxRestrictions.default.with_passthrough_modules("protem")
)


@asynccontextmanager
async def working(ctx: Context) -> AsyncIterator[None]:
    notices = Notices(ctx, read_channels(ctx.settings))
    notices.warn_of_unknown_names((await ctx.view()).org)
    chores = (_run_workflows(ctx, notices), sweep.keep_sweeping(ctx), indexing.keep_indexing(ctx))
    tasks = [asyncio.create_task(chore) for chore in chores]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=3)
        await notices.close()


async def _run_workflows(ctx: Context, notices: Notices) -> None:
    """Outlasts Temporal being away, at the start or later."""
    while True:
        try:
            await _poll(ctx, notices)
        except Exception as error:
            log.warning("The worker cannot use Temporal, and will try again: %s", error)
        await asyncio.sleep(1)


async def _poll(ctx: Context, notices: Notices) -> None:
    worker = Worker(
        await temporal.connect(ctx.settings),
        task_queue=ctx.settings.temporal_task_queue,
        workflows=[DelegationWorkflow],
        activities=[Settler(ctx, notices).settle, Notifier(notices).notify],
        # More than the channels' queues hold, so that one that hangs leaves slots for the rest.
        max_concurrent_activities=notices.most_under_way + 100,
        workflow_runner=RUNNER,
        # Each takes 55 KB and lengthens every full collection. The others replay a short history,
        # which costs too much only where every call queries one.
        max_cached_workflows=200 if ctx.settings.workflow_query == "once" else 1000,
        # How long a dead worker's workflows wait before another takes them.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
    )
    await worker.run()

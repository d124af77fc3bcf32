"""The activity through which a workflow reads and moves its delegation."""

from dataclasses import replace

from temporalio import activity

from protem.operations import settling
from protem.operations.context import Context
from protem.operations.notices import Notices
from protem.workflows.messages import SETTLE, Notify, Settle, State


class Settler:
    def __init__(self, ctx: Context, notices: Notices) -> None:
        self._ctx = ctx
        self._notices = notices

    @activity.defn(name=SETTLE)
    async def settle(self, order: Settle) -> State | None:
        d, now = await settling.settle(self._ctx, order.delegation_id, revoke=order.revoke)
        if d is None:
            return None
        due = [Notify(d.id, event, channel) for event, channel in await self._notices.due(d)]
        return replace(State.of(d, now), notices=due)

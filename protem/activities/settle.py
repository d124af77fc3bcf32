"""The activity through which a workflow reads and moves its delegation."""

from temporalio import activity

from protem.operations import settling
from protem.operations.context import Context
from protem.workflows.messages import SETTLE, Settle, State


class Settler:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    @activity.defn(name=SETTLE)
    async def settle(self, order: Settle) -> State | None:
        d, now = await settling.settle(self._ctx, order.delegation_id, revoke=order.revoke)
        return None if d is None else State.of(d, now)

"""The activity that delivers one notice to one channel."""

import asyncio
from contextlib import suppress

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from protem.operations.notices import Notices, Undelivered
from protem.workflows.messages import NOTIFY, NOTIFY_SECONDS, Notify


class Notifier:
    def __init__(self, notices: Notices) -> None:
        self._notices = notices

    @activity.defn(name=NOTIFY)
    async def notify(self, order: Notify) -> None:
        with suppress(Undelivered, TimeoutError):
            async with asyncio.timeout(NOTIFY_SECONDS):
                return await self._notices.deliver(order.delegation_id, order.event, order.channel)
        # Raised with no cause, since a failure stays in the history and a cause may quote a URL.
        raise ApplicationError(
            f"{order.channel} has not taken the notice. The worker's log says why.",
            category=ApplicationErrorCategory.BENIGN,
        )

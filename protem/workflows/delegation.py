"""One workflow for each delegation. Its id is the delegation's, and it takes no input."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, CancelledError, is_cancelled_exception

from protem.workflows import visibility
from protem.workflows.messages import (
    NOTIFY,
    NOTIFY_SECONDS,
    SETTLE,
    WORKFLOW,
    Notify,
    Settle,
    State,
)

_UNTIL_THE_STORE_ANSWERS = RetryPolicy(
    initial_interval=timedelta(milliseconds=100), maximum_interval=timedelta(seconds=2)
)
_FOR_HALF_AN_HOUR = RetryPolicy(
    initial_interval=timedelta(seconds=1),
    maximum_interval=timedelta(minutes=2),
    maximum_attempts=22,
)


async def _deliver(notice: Notify) -> None:
    try:
        await workflow.execute_activity(
            NOTIFY,
            notice,
            start_to_close_timeout=timedelta(seconds=NOTIFY_SECONDS + 10),
            retry_policy=_FOR_HALF_AN_HOUR,
            summary=f"Tell {notice.channel}: {notice.event}",
        )
    except ActivityError:
        workflow.logger.error("Gave up telling %s: %s", notice.channel, notice.event)


@workflow.defn(name=WORKFLOW)
class DelegationWorkflow:
    """Waits for an answer until the deadline, then sleeps until `notAfter` or a revoke.

    A signal only wakes it: what happened is read from the store. Each handler takes any
    arguments and ignores them, since anyone who can reach Temporal can send any.
    """

    def __init__(self) -> None:
        self._state: State | None = None
        self._woken_by: str | None = None
        self._revoke = False
        self._announced: set[Notify] = set()
        self._deliveries: list[asyncio.Task[None]] = []

    @workflow.run
    async def run(self, *_: RawValue) -> State | None:
        while True:
            try:
                state = await self._settle()
                if state is not None and state.is_open:
                    await self._sleep(state)
                elif await self._finish_deliveries():
                    return state
            except (asyncio.CancelledError, ActivityError, CancelledError) as error:
                if not is_cancelled_exception(error):
                    raise
                # A cancel from the Temporal UI ends the grant, like a bare `revoke`.
                self._revoke, self._woken_by = True, "cancel"

    async def _settle(self) -> State | None:
        # Cleared first: a signal that arrives during the activity must cause another one.
        cause, self._woken_by = self._woken_by, None
        state: State | None = await workflow.execute_local_activity(
            SETTLE,
            Settle(workflow.info().workflow_id, self._revoke),
            result_type=State | None,  # type: ignore[arg-type]
            start_to_close_timeout=timedelta(seconds=30),
            retry_policy=_UNTIL_THE_STORE_ANSWERS,
            summary=f"Read the store after {cause or 'the timer'}",
        )
        self._state = state
        if state is not None:
            if state.status != workflow.info().typed_search_attributes.get(visibility.STATUS):
                workflow.upsert_search_attributes([visibility.STATUS.value_set(state.status)])
            workflow.set_current_details(visibility.details(state))
            for notice in state.notices:
                if notice not in self._announced:
                    self._announced.add(notice)
                    # Not awaited, so that no channel delays a mint, an expiry or a query.
                    self._deliveries.append(asyncio.create_task(_deliver(notice)))
        return state

    async def _finish_deliveries(self) -> bool:
        """Closing would abandon their retries. False if a signal came first."""

        def finished() -> bool:
            return all(delivery.done() for delivery in self._deliveries)

        if not finished():
            await workflow.wait_condition(lambda: finished() or self._woken_by is not None)
        return finished()

    async def _sleep(self, state: State) -> None:
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: self._woken_by is not None,
                timeout=timedelta(milliseconds=max(state.due_in_ms, 1)),
                timeout_summary="Live until notAfter"
                if state.status == "approved"
                else "Waiting for an approver",
            )

    @workflow.signal(description="Announces a vote that Protem has recorded. It approves nothing.")
    def approve(self, *_: RawValue) -> None:
        self._woken_by = "approve"

    @workflow.signal(description="Announces a denial that Protem has recorded.")
    def deny(self, *_: RawValue) -> None:
        self._woken_by = "deny"

    @workflow.signal(description="Ends the delegation.")
    def revoke(self, *_: RawValue) -> None:
        self._revoke, self._woken_by = True, "revoke"

    @workflow.signal(description="Reads the store again.")
    def refresh(self, *_: RawValue) -> None:
        self._woken_by = "refresh"

    @workflow.query(description="The delegation, as last read from the store.")
    def state(self, *_: RawValue) -> State | None:
        return self._state

"""May this tool call run? If a person could allow it, ask them and wait a little."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from msgspec.structs import replace

from protem.domain import arguments, reasons
from protem.domain.access import Call
from protem.domain.delegation import Delegation
from protem.domain.messages.delegations import DelegationRequest
from protem.domain.text import visible
from protem.operations import delegations, requests, tool_calls
from protem.operations.context import Context
from protem.operations.decisions import Decision
from protem.proxy.mcp.visit import Visit

_PROGRESS_EVERY_SECONDS = 2


@dataclass(frozen=True, slots=True)
class NotRun:
    """Why a call did not run. `advice` is written for the model."""

    reason: str
    advice: str
    needs_approval: bool = False
    delegation_id: str | None = None
    approval_url: str | None = None


class Gate:
    """For one call. `arguments` is what is checked, shown to approvers, and run."""

    def __init__(self, ctx: Context, visit: Visit) -> None:
        self._ctx = ctx
        self._visit = visit
        tool = visit.params["name"]
        given = visit.params.get("arguments", {})
        canonical = arguments.canonical(given, ctx.settings.max_arguments_depth)
        self.arguments = arguments.parse_canonical(canonical)
        self._call = Call(
            via="mcp",
            task=visit.task,
            service=visit.service,
            action=tool,
            resource=f"{visit.service}:/tools/{tool}",
            actor=visit.actor,
            subject=visit.subject,
            args_digest=arguments.digest_of_canonical(canonical),
        )

    async def open(
        self, call_id: str | None, tell: Callable[[str], Awaitable[None]]
    ) -> Decision | NotRun:
        """The decision that allowed the call and spent its use, or why there is none."""
        decision = await self._decide(self._call)
        if not decision.verdict.needs_approval:
            return _outcome(decision)
        d = await self._hold(await self._ask(decision), tell)
        if d.status != "approved":
            return self._unapproved(d)
        # Cancelling claims the id, so a call given up through another replica stops here.
        return _outcome(await self._decide(replace(self._call, call_id=call_id)))

    async def _decide(self, call: Call) -> Decision:
        # The door has counted this request towards the rate.
        return await self._ctx.decider.decide(self._visit.token, call, counted=True)

    async def _ask(self, decision: Decision) -> Delegation:
        if standing := await tool_calls.standing_request(self._ctx, decision.seen):
            return standing
        call = self._call
        # Not validated again, which would trim names that a decision compares exactly.
        body = DelegationRequest.model_construct(
            actor_name=decision.seen.actor,
            on_behalf_of=decision.seen.subject,
            task=call.task,
            action=call.action,
            resource=call.resource,
            reason="Called through MCP, which carries no reason. Judge it by its arguments.",
            max_uses=1,
            arguments=self.arguments,
        )
        d, _ = await requests.request(self._ctx, self._visit.caller, body)
        return d

    async def _hold(self, d: Delegation, tell: Callable[[str], Awaitable[None]]) -> Delegation:
        ctx = self._ctx
        give_up = time.monotonic() + ctx.settings.mcp_hold_seconds
        while d.status == "pending" and not ctx.changes.draining:
            if (left := give_up - time.monotonic()) <= 0:
                break
            await tell(f"Waiting for approval: {self._link(d)}")
            seconds = min(left, _PROGRESS_EVERY_SECONDS)
            d = await delegations.wait_until(ctx, d.id, lambda d: d.status != "pending", seconds)
        return d

    def _link(self, d: Delegation) -> str:
        return f"{self._ctx.settings.url}/approvals/{d.id}"

    def _unapproved(self, d: Delegation) -> NotRun:
        if d.status == "pending":
            advice = (
                f"It needs a person's approval, which has been asked for: {self._link(d)} . "
                "Give the user that link. Once it is approved, call again with the same arguments."
            )
            return NotRun("pending", advice, True, d.id, self._link(d))
        if d.end_reason == "used_up":
            advice = "An identical call has just used the one approval. Do not repeat it."
            return NotRun("used_up", advice, True, d.id)
        if d.status == "expired":
            return NotRun("expired", "Its request expired. Call again to ask anew.", True, d.id)
        note = f', saying: "{visible(d.end_note)}"' if d.end_note else ""
        advice = f"{d.ended_by} {d.status} the request{note}. Do not retry. Tell the user."
        return NotRun(d.status, advice, True, d.id)


def _outcome(decision: Decision) -> Decision | NotRun:
    verdict = decision.verdict
    if verdict.allow:
        return decision
    reason = verdict.reason or ""
    id = verdict.grant.id if verdict.grant else None
    return NotRun(reason, reasons.explain(reason), verdict.needs_approval, id)

"""Deciding a proxied call, and holding it where a person could allow it."""

from msgspec.structs import replace

from protem.domain import reasons, resources
from protem.domain.access import Admitted, admit
from protem.domain.delegation import Delegation, HeldRequest
from protem.domain.errors import (
    Forbidden,
    HeaderTooLarge,
    Malformed,
    ProtemError,
    TooLarge,
    Unavailable,
)
from protem.domain.messages.delegations import DelegationRequest
from protem.operations import delegations, identity
from protem.operations.context import Context
from protem.operations.decisions import UNCONFIRMED, Decision, unconfirmed
from protem.operations.holding import Holder
from protem.operations.racing import first_of
from protem.proxy.http import headers
from protem.proxy.http.connection import Room, stalled
from protem.proxy.http.request import Request

# A body that takes longer may be a stream, which a grant that is not bound to it lets through.
_ARGUMENTS_SECONDS = 1
_LONGEST_HELD_HEAD = 16 * 1024
# Only its own connection can use a hold, so this limits no more than how long the call may run.
_HOLD_TTL_SECONDS = 120


class Unreadable(Malformed):
    status = 415


class Passage:
    """One call's way to a verdict. `headers` say where to find the latest in the ledger."""

    def __init__(self, ctx: Context, holder: Holder, room: Room, request: Request) -> None:
        self._ctx = ctx
        self._holder = holder
        self._room = room
        self._request = request
        self._counted = False
        self.headers: dict[str, str] = {}

    async def allow(self) -> Decision:
        """The decision that allows the call. Raises the refusal, if there is none."""
        request, settings = self._request, self._ctx.settings
        if await self._needs_grant():
            await request.connection.buffer(settings.max_body_bytes, _ARGUMENTS_SECONDS)
            request.call = replace(
                request.call, args_digest=request.args_digest(settings.max_body_bytes)
            )
        decision = await self._decide()
        if decision.verdict.needs_approval:
            decision = await self._with_whole_body(decision)
        if not decision.verdict.allow:
            raise _refusal(decision)
        grant = decision.verdict.grant
        if grant and grant.kind == "grant" and grant.args_digest:
            request.label_json()
        return decision

    async def _needs_grant(self) -> bool:
        """A look ahead that decides nothing, so that no body is read for a call that must fail."""
        request, view = self._request, await self._ctx.view()
        caller = await identity.valid_token(self._ctx, request.token, "api", view.now)
        seen = admit(view.org, caller.name, request.call) if caller else None
        if seen is None or seen.refusal:
            return False
        service = view.org.services[request.call.service]
        if service.upstream is None:
            request.call = replace(request.call, refusal="wrong_enforcement_point")
        request.drop_replaced_headers(service)
        return seen.needs_grant

    async def _decide(self) -> Decision:
        # A request counts towards the rate once, so that no approval is lost to a 429.
        request, counted, self._counted = self._request, self._counted, True
        decision = await self._ctx.decider.decide(request.token, request.call, counted)
        self.headers = headers.of_decision(decision)
        return decision

    async def _with_whole_body(self, decision: Decision) -> Decision:
        request, settings = self._request, self._ctx.settings
        connection, limit = request.connection, settings.max_held_body_bytes
        self._refuse_what_cannot_be_shown(decision.seen)
        # A chunked body is given room for the most that it may be, until its size is known.
        size = limit if connection.length is None else connection.length
        if not connection.is_whole and size <= limit:
            with self._room.take(decision.seen.actor, size):
                await connection.buffer(limit, settings.upstream_timeout_seconds)
        if max(size, len(connection.buffered)) > limit:
            raise TooLarge(
                "too_large",
                f"A held body may have {limit} bytes at most. To send more, first ask for a "
                "grant without arguments, with POST /v1/delegations/request.",
            )
        if not connection.is_whole:
            raise stalled()
        with self._room.take(decision.seen.actor, len(connection.buffered)):
            digest = request.args_digest(settings.max_body_bytes)
            if digest != request.call.args_digest:
                # The arguments came too late for the first decision, and a grant may fit them.
                request.call = replace(request.call, args_digest=digest)
                decision = await self._decide()
            if decision.verdict.needs_approval:
                decision = await self._hold(decision, digest or request.bytes_digest())
            return decision

    def _refuse_what_cannot_be_shown(self, seen: Admitted) -> None:
        request = self._request
        if resources.is_glob(seen.resource):
            raise Forbidden(
                "invalid_resource",
                "This resource ends in /*, which an approver would read as everything below it. "
                "Name one thing.",
            )
        if request.is_encoded:
            raise Unreadable(
                "encoded_body",
                "An approver could not read this body as the upstream will. "
                "Send it with no Content-Encoding, and with no charset but UTF-8.",
            )
        if len(request.query) + sum(len(n + v) for n, v in request.headers) > _LONGEST_HELD_HEAD:
            raise HeaderTooLarge(
                "too_large",
                f"A held request's query and headers may have {_LONGEST_HELD_HEAD} bytes at most.",
            )

    async def _hold(self, refused: Decision, digest: str) -> Decision:
        ctx, request, seen = self._ctx, self._request, refused.seen
        action = (await ctx.view()).org.action(seen.call.service, seen.action)
        # Not validated again, which would trim names that the second decision compares exactly.
        asked = DelegationRequest.model_construct(
            actor_name=seen.actor,
            on_behalf_of=seen.subject,
            task=seen.call.task,
            action=seen.action,
            resource=seen.resource,
            reason=request.reason or "No reason was given.",
            ttl_seconds=min(_HOLD_TTL_SECONDS, action.max_ttl_seconds) if action else None,
            max_uses=1,
        )
        body = request.connection.buffered
        shown = tuple((n.decode(), v.decode(errors="backslashreplace")) for n, v in request.headers)
        held = HeldRequest(request.method, seen.path or "", request.query, shown, body)

        request.connection.refuse_if_gone()
        async with self._holder.hold(refused.caller, asked, held, digest) as d:
            self.headers["x-protem-delegation"] = d.id
            d = await first_of(request.connection.hang_up(), self._answer_to(d))
            request.call = replace(request.call, args_digest=digest, delegation_id=d.id)
            decision = await self._decide()
        if decision.verdict.needs_approval:
            raise Forbidden(decision.verdict.reason or d.status, _why_it_ended(d))
        return decision

    async def _answer_to(self, d: Delegation) -> Delegation:
        # The store's clock ends a hold. This is for one that is approved and never minted.
        seconds = self._ctx.settings.egress_approval_timeout + 1
        d = await delegations.wait_until(self._ctx, d.id, lambda d: d.status != "pending", seconds)
        if d.status != "pending":
            return d
        if self._ctx.changes.draining:
            raise Unavailable("shutting_down", "Protem is stopping. Nothing was sent. Call again.")
        raise unconfirmed()


def _refusal(decision: Decision) -> ProtemError:
    reason = decision.verdict.reason or ""
    if decision.verdict is UNCONFIRMED:
        return unconfirmed()
    return Forbidden(reason, reasons.explain(reason))


def _why_it_ended(d: Delegation) -> str:
    if d.status in ("denied", "revoked"):
        verb = "denied" if d.status == "denied" else "withdrew"
        return f"{d.ended_by} {verb} this call" + (f": {d.end_note}" if d.end_note else ".")
    if d.end_reason == "unanswered":
        return "Nobody answered in time, so nothing was sent. Call again when someone can."
    return "The approval ended before the call could be sent. Call again."

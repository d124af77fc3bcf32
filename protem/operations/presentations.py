"""Deciding a call that a resource gate was shown a credential for."""

from urllib.parse import unquote

from msgspec.structs import replace

from protem.credentials.credential import Capability
from protem.credentials.nonces import nonce_key
from protem.credentials.presentation import (
    BoundRequest,
    ExecutionState,
    GatedCall,
    PresentationError,
    VerifiedPresentation,
    verify_presentation,
)
from protem.domain import reasons, routes
from protem.domain.access import Call
from protem.domain.errors import Forbidden
from protem.domain.messages.presentations import Admission, Presentation
from protem.domain.organisation import SERVICE_PREFIX, Organisation
from protem.domain.text import to_datetime
from protem.operations import keyring
from protem.operations.context import Caller, Context
from protem.operations.decisions import Decision
from protem.operations.limits import check_lengths
from protem.store import nonces, organisation

# Verification finds these first, and `/authz` would say that a person could allow the call.
_NEED_APPROVAL = ("expired", "arguments_differ")


async def verify(
    ctx: Context, caller: Caller, secret: bytes, shown: Presentation
) -> tuple[Decision, Admission | str]:
    """The decision, with the admission or else the advice. A refusal is recorded too."""
    call = _call_of(ctx, caller, shown)
    view = await ctx.view()
    try:
        gated = _gated_call(view.org, call, shown)
        call = replace(call, action=gated.action_names[0])
        verified = verify_presentation(
            shown.vc,
            shown.proof,
            gated,
            did_document=await keyring.did_document(ctx.store),
            nonce_key=nonce_key(secret.decode()),
            now=view.now,
        )
        await _spend_nonce(ctx, caller, verified)
    except Forbidden as error:
        if isinstance(error, PresentationError):
            call = _attributed(call, error.capability, error.state)
        decision = await ctx.decider.decide(secret, replace(call, refusal=error.code), counted=True)
        verdict = replace(decision.verdict, needs_approval=error.code in _NEED_APPROVAL)
        return replace(decision, verdict=verdict), error.message

    capability = verified.credential.capability
    call = _attributed(call, capability, verified.state)
    decision = await ctx.decider.decide(secret, call, counted=True)
    if not decision.verdict.allow:
        return decision, reasons.explain(decision.verdict.reason or "")
    return decision, Admission(
        allow=True,
        actor=capability.actor,
        subject=capability.subject,
        task=capability.task,
        action=decision.seen.action,
        resource=decision.seen.resource,
        delegation_id=capability.delegation_id,
        approvers=list(capability.approvers),
        not_after=to_datetime(capability.not_after),
        ticket_source=verified.state.ticket_source,
        audit_seq=decision.seq,
    )


def _call_of(ctx: Context, caller: Caller, shown: Presentation) -> Call:
    """What the service saw. It names no agent, since nothing has been verified."""
    service = caller.name.removeprefix(SERVICE_PREFIX)
    if service == caller.name or shown.service not in (None, service):
        raise Forbidden(
            "not_the_service",
            f"This token is for {caller.name}. A gate needs that of its own service: "
            f"protem token create {SERVICE_PREFIX}{shown.service or '<name>'}",
        )
    request = shown.request
    check_lengths(ctx.settings, shown.model_dump(exclude={"vc", "proof"}))
    check_lengths(ctx.settings, {"resource": unquote(request.path)})
    return Call(
        via="resource",
        task="",
        service=service,
        action=shown.action or "",
        resource=shown.resource or "",
        args_digest=shown.args_digest,
        route=None if shown.action else (request.method, request.path),
    )


def _gated_call(org: Organisation, call: Call, shown: Presentation) -> GatedCall:
    service = org.services.get(call.service)
    if service is None:
        raise _refused("unknown_service")
    if call.route:
        routed = routes.resolve(service, *call.route)
        action, resource = routed.action, routed.resource
    elif call.action in service.actions:
        action, resource = service.actions[call.action], call.resource
    else:
        raise _refused("unknown_action")
    aliases = (name for name, same in service.actions.items() if same.name == action.name)
    request = shown.request
    return GatedCall(
        audience=service.name,
        action_names=(action.name, *aliases),
        resource=resource,
        request=BoundRequest(request.method, unquote(request.path), request.digest),
        args_digest=shown.args_digest,
        ticket_source=shown.ticket_source,
    )


def _refused(reason: str) -> Forbidden:
    return Forbidden(reason, reasons.explain(reason))


def _attributed(call: Call, genuine: Capability, signed: ExecutionState | None) -> Call:
    """The call is on record as the agent's only if its key signed. A thief's is not."""
    detail = {"vcJti": genuine.jti}
    if signed is None:
        return replace(call, detail=detail)
    return replace(
        call,
        actor=genuine.actor,
        subject=genuine.subject,
        task=genuine.task,
        delegation_id=genuine.delegation_id,
        detail=detail | {"ticketSource": signed.ticket_source},
    )


async def _spend_nonce(ctx: Context, caller: Caller, verified: VerifiedPresentation) -> None:
    capability = verified.credential.capability
    async with ctx.change(caller) as change:
        if await organisation.did_of(change.db, capability.actor) != capability.holder_did:
            advice = "The proof's key is not the agent's enrolled one. Ask for a new delegation."
            raise PresentationError("key_replaced", advice, capability, None)
        if not await nonces.spend(change.db, verified.nonce, verified.nonce_expires_at, change.now):
            advice = "This challenge was already answered. Ask for a new one."
            raise PresentationError("replayed", advice, capability, verified.state)

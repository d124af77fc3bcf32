"""The simulator. It only reads, so it spends, opens, records and allows nothing."""

from types import SimpleNamespace

from protem.domain import access, arguments, authority, resources, steps
from protem.domain.access import Admitted, Call, Verdict
from protem.domain.errors import Forbidden
from protem.domain.messages.simulation import AuthorityPreview, Point, SimulatedCall, Simulation
from protem.domain.organisation import APPROVE, AUDIT, OPERATE, SERVICE_PREFIX, Organisation
from protem.domain.preview import preview
from protem.operations.context import Caller, Context, View, require
from protem.operations.decisions import UNCONFIRMED
from protem.operations.limits import check_lengths
from protem.store import decisions


def require_simulator(org: Organisation, caller: Caller) -> None:
    require(org, caller, "may_not_simulate", APPROVE, OPERATE, AUDIT)


async def simulate(
    ctx: Context, caller: Caller, asked: SimulatedCall | AuthorityPreview
) -> Simulation:
    view = await ctx.view()
    require_simulator(view.org, caller)
    if isinstance(asked, AuthorityPreview):
        check_lengths(ctx.settings, dict(asked))
        return preview(view.org, asked)
    check_lengths(ctx.settings, dict(asked, path=None, resource=asked.resource or asked.path))
    return await _dry_run(ctx, caller, view, asked)


async def _dry_run(ctx: Context, caller: Caller, view: View, asked: SimulatedCall) -> Simulation:
    service = asked.service or resources.service_of(asked.resource or "")
    via = asked.via or _own_point(view.org, service, routed=asked.path is not None)
    path, _, query = (asked.path or "").partition("?")
    call = Call(
        via=via,
        task=asked.task,
        service=service,
        action=asked.action or "",
        resource=asked.resource or "",
        actor=asked.actor,
        subject=asked.on_behalf_of,
        target_kind=asked.target_kind,
        args_digest=_digest(ctx, asked, via, query),
        call_id=asked.call_id,
        route=(asked.method.upper(), path) if asked.method else None,
        delegation_id=asked.delegation_id,
    )
    seen = access.admit(
        view.org, SERVICE_PREFIX + service if via == "resource" else asked.actor, call
    )
    if_requested = SimpleNamespace(
        actor=seen.actor,
        requester=seen.actor,
        subject=seen.subject,
        service=service,
        action=seen.action,
    )
    if not seen.refusal and not authority.may_see(view.org, caller.name, if_requested):
        # Whether or not there is one, so that the refusal itself tells nothing.
        raise Forbidden(
            "may_not_see",
            f"The answer depends on delegations for {seen.action}, which {caller.name} may not "
            "approve and so may not see. An operator or an auditor can run this.",
        )
    verdict = await _decide(ctx, seen, view.now)
    return Simulation(
        kind="decision",
        hint=False,
        allow=verdict.allow,
        reason=verdict.reason,
        message=steps.outcome(seen, verdict),
        steps=steps.steps_to(seen, verdict),
        needs_approval=verdict.needs_approval,
        via=via,
        subject=seen.subject,
        action=seen.action or None,
        resource=seen.resource,
        delegation_id=verdict.grant.id if verdict.grant else None,
    )


async def _decide(ctx: Context, seen: Admitted, now: int) -> Verdict:
    candidates = await decisions.candidates(ctx.store, [seen.key])
    claims = [decisions.claim_key(seen.actor, seen.call.call_id)] if seen.call.call_id else []
    claimed = await decisions.claimed(ctx.store, claims)
    verdict = access.authorize(seen, candidates[seen.key], bool(claimed), now)
    grant = verdict.grant
    must_ask = verdict.allow and grant and grant.id not in ctx.decider.confirmations.confirmed
    if grant and must_ask and not await ctx.workflows.says_live(grant.id):
        return Verdict(False, UNCONFIRMED.reason, grant=grant)
    return verdict


def _own_point(org: Organisation, name: str, *, routed: bool) -> Point:
    service = org.services.get(name)
    if service is None or service.enforced_by == "caller":
        return "gateway" if routed else "authz"
    return "mcp" if service.protocol == "mcp" else service.enforced_by


def _digest(ctx: Context, asked: SimulatedCall, via: Point, query: str) -> str | None:
    """A gateway sees no arguments, `/authz` those it is told of, and the others all there are."""
    if via == "gateway":
        return None
    if asked.args_digest or (via == "authz" and asked.arguments is None):
        return asked.args_digest
    given = (asked.arguments or {}) | arguments.of_request(query, b"")
    return arguments.digest(given, ctx.settings.max_arguments_depth)

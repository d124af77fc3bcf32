"""What the HTTP and MCP proxies both do for an allowed call: add to it, and record its outcome."""

import logging
import os
import re
from typing import Any, NoReturn

from protem.domain.errors import Forbidden, ProtemError, Unavailable
from protem.domain.organisation import Service
from protem.domain.record import Record
from protem.operations import streams
from protem.operations.context import Context
from protem.operations.decisions import Decision
from protem.settings import Settings

log = logging.getLogger(__name__)

# An HTTP library quotes a value that it cannot send, so such a secret must never reach one.
_SENDABLE = re.compile(r"[\x20-\x7e]+")


class UpstreamFailed(ProtemError):
    """The call was allowed, and its upstream could not be reached or gave no valid answer."""

    status = 502


class UpstreamTimedOut(ProtemError):
    """The call was allowed, and its upstream did not answer in time."""

    status = 504


def read_secret(settings: Settings, service: Service) -> str | None:
    """The upstream's secret, if it has one. It is read for each use, so that it can be rotated."""
    upstream = service.upstream
    if upstream is None or upstream.secret is None:
        return None
    place = upstream.secret
    try:
        if place.env:
            value = os.environ.get(place.env, "").strip()
        else:
            value = (settings.data_dir / (place.file or "")).read_text("latin-1").strip()
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
    else:
        if _SENDABLE.fullmatch(value):
            return value
        cause = "is not one line of printable ASCII" if value else "is missing or empty"
    log.error("The secret of %s, in %s, %s", service.name, place.env or place.file, cause)
    raise UpstreamFailed(
        "upstream_secret_unavailable",
        f"Protem cannot read the secret of {service.name}, so nothing was sent. "
        "An administrator will find the cause in its log.",
    )


def secret_headers(service: Service, secret: str | None) -> dict[bytes, bytes]:
    """The header that presents `secret`, by its name in lower case."""
    if secret is None or service.upstream is None or service.upstream.secret is None:
        return {}
    place = service.upstream.secret
    return {place.header.lower().encode(): (place.prefix + secret).encode()}


def identity_headers(decision: Decision) -> dict[bytes, bytes]:
    """Who is calling, as Protem verified it. The values are UTF-8."""
    seen, grant = decision.seen, decision.verdict.grant
    headers = {
        b"x-palonexus-actor": seen.actor,
        b"x-palonexus-subject": seen.subject,
        b"x-palonexus-on-behalf-of": seen.subject,
        b"x-palonexus-task": seen.call.task,
        b"x-protem-delegation": grant.id if grant else None,
        b"x-protem-audit-seq": str(decision.seq),
    }
    return {name: value.encode() for name, value in headers.items() if value}


async def cut(ctx: Context, decision: Decision) -> NoReturn:
    """Raises `Forbidden` once the call may no longer run."""
    reason = await streams.until_cut(ctx, decision)
    raise Forbidden(
        reason, f"The call was cut while it ran ({reason}). It may have acted. Do not retry."
    )


async def record_answer(
    ctx: Context, decision: Decision, reason: str | None = None, **detail: Any
) -> None:
    """Append `upstream_answered`. `reason` is the code of a failure, and `detail` has the status.

    The upstream has already acted, so a store that is down does not take its answer away.
    """
    seen, grant = decision.seen, decision.verdict.grant
    record = Record(
        event="upstream_answered",
        actor=seen.actor,
        subject=seen.subject,
        task=seen.call.task,
        action=seen.action,
        resource=seen.resource,
        reason=reason,
        delegation_id=grant.id if grant else None,
        via=seen.call.via,
        detail={"decisionSeq": decision.seq, **detail},
    )
    try:
        async with ctx.change() as change:
            change.append(record)
    except Unavailable:
        log.error("The outcome of the call at %d could not be recorded: %s", decision.seq, detail)

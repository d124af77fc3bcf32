"""The errors for a call that a person could still allow, and errors as read off the wire."""

import httpx2
from pydantic import AliasChoices, Field, ValidationError

from protem.domain import errors
from protem.domain.errors import Forbidden, ProtemError, TooMany, Unavailable
from protem.domain.messages import Message, Problem


class NoGrant(ProtemError):
    """No live grant covers the call. The subclass says why."""

    status = 401


class NeedsApproval(NoGrant):
    """Nobody has asked for this call yet, or the request is still waiting."""


class Denied(NoGrant):
    """An approver said no."""


class Expired(NoGrant):
    """The grant's time or uses ran out, or nobody answered the request."""


class Revoked(NoGrant):
    """The grant was revoked, or the request withdrawn."""


_BY_REASON: dict[str, type[NoGrant]] = {
    "denied": Denied,
    "expired": Expired,
    "used_up": Expired,
    "revoked": Revoked,
}
_BY_STATUS: dict[int, type[ProtemError]] = {
    kind.status: kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, ProtemError) and kind is not ProtemError
}


def refusal(reason: str, message: str, *, needs_approval: bool) -> ProtemError:
    kind = _BY_REASON.get(reason, NeedsApproval) if needs_approval else Forbidden
    return kind(reason, message)


class _Failure(Message):
    # FastAPI puts what a dependency such as the gate raises under `detail`.
    error: Problem = Field(validation_alias=AliasChoices("error", "detail"))


def error_in(response: httpx2.Response) -> ProtemError:
    """What a failed answer from Protem stands for. One that is not its own is `Unavailable`."""
    return _stated_in(response) or unexpected(response)


def raise_for_refusal(response: httpx2.Response) -> httpx2.Response:
    """Raise an error in Protem's form, such as a gate's or the proxy's. Return anything else."""
    if response.is_error and (error := _stated_in(response)):
        raise error
    return response


def _stated_in(response: httpx2.Response) -> ProtemError | None:
    try:
        problem, status = _Failure.model_validate_json(response.content).error, response.status_code
    except ValidationError:
        return None
    # The proxy answers 403 to a held call that a person denied, or left unanswered.
    hold_ended = response.headers.get("x-palonexus-deny-reason") in _BY_REASON
    if hold_ended or 'error="needs_approval"' in response.headers.get("www-authenticate", ""):
        return refusal(problem.code, problem.message, needs_approval=True)
    if status == TooMany.status:
        after = response.headers.get("retry-after", "")
        return TooMany(problem.code, problem.message, int(after) if after.isdecimal() else 1)
    kind = _BY_STATUS.get(status, Unavailable if status >= 500 else ProtemError)
    return kind(problem.code, problem.message)


def audit_seq_in(response: httpx2.Response) -> int | None:
    """Only what is in the ledger is a decision, so a 200 from some other server allows nothing."""
    seq = response.headers.get("x-protem-audit-seq", "")
    return int(seq) if seq.isdecimal() and response.status_code in (200, 401, 403) else None


def unexpected(response: httpx2.Response) -> Unavailable:
    url = response.request.url.copy_with(query=None)
    return Unavailable(
        "unexpected_answer",
        f"{url} answered {response.status_code}, and not as Protem does. "
        "Check the address, and that the server is running.",
    )

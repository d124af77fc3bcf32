"""The errors for a call that a person could still allow, and errors as read off the wire."""

from contextlib import suppress

import httpx2
from pydantic import ValidationError

from protem.domain import errors
from protem.domain.errors import Forbidden, ProtemError, TooMany, Unavailable
from protem.domain.messages import Failure, Problem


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


def problem_in(response: httpx2.Response) -> Problem | None:
    with suppress(ValidationError):
        return Failure.model_validate_json(response.content).error
    return None


def error_in(response: httpx2.Response) -> ProtemError:
    """What a failed answer stands for. One that is not Protem's own is `Unavailable`."""
    problem, status = problem_in(response), response.status_code
    if problem is None:
        return unexpected(response)
    if response.headers.get("x-palonexus-needs-approval") == "true":
        return refusal(problem.code, problem.message, needs_approval=True)
    if status == TooMany.status:
        after = response.headers.get("retry-after", "")
        return TooMany(problem.code, problem.message, int(after) if after.isdecimal() else 1)
    kind = _BY_STATUS.get(status, Unavailable if status >= 500 else ProtemError)
    return kind(problem.code, problem.message)


def unexpected(response: httpx2.Response) -> Unavailable:
    url = response.request.url.copy_with(query=None)
    return Unavailable(
        "unexpected_answer",
        f"{url} answered {response.status_code}, and not as Protem does. "
        "Check that PROTEM_URL names Protem, and that it is running.",
    )

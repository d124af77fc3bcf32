"""What a client can do, whether it blocks or is awaited."""

import logging
import math
import re
import time
from typing import Any

from protem.domain.errors import NotFound, TooMany, Unavailable
from protem.domain.messages import Page
from protem.domain.messages.delegations import (
    Approval,
    Cascade,
    CascadeResult,
    CredentialView,
    DelegationFilter,
    DelegationView,
    Denial,
    Receipt,
    Revocation,
)
from protem.domain.messages.identity import WhoAmI
from protem.sdk._steps import Pause, Steps, operation
from protem.sdk._wire import Wire, checked

log = logging.getLogger("protem.sdk")

_POLL_SECONDS = 30
_RETRY_SECONDS = 0.5
_LEAST_PATIENCE_SECONDS = 60


def _path(id: str, verb: str = "") -> str:
    if not re.fullmatch(r"[\w-]+", id):
        raise NotFound("not_found", "There is no such delegation. Check its id.")
    return f"/v1/delegations/{id}{verb}"


def caller(wire: Wire) -> Steps[str]:
    if wire.caller is None:
        wire.caller = (yield from wire.call("GET", "/v1/whoami", WhoAmI)).name
    return wire.caller


def page(wire: Wire, **filters: Any) -> Steps[Page[DelegationView]]:
    wanted = checked(DelegationFilter, **filters)
    return wire.call("GET", "/v1/delegations", Page[DelegationView], params=wanted)


def _get(wire: Wire, id: str, wait: float) -> Steps[DelegationView]:
    params = {"wait": f"{wait:.3f}" if wait else None}
    timeout = wire.timeout + max(wait, 0)
    return wire.call("GET", _path(id), DelegationView, params=params, timeout=timeout)


def _wait(wire: Wire, id: str, timeout: float | None) -> Steps[DelegationView]:
    give_up = math.inf if timeout is None else time.monotonic() + timeout
    deadline, down_since, wait = 0.0, None, 0.0
    while True:
        asked_at = time.monotonic()
        try:
            d = yield from _get(wire, id, wait)
        except (Unavailable, TooMany) as error:
            now = time.monotonic()
            if down_since is None:
                down_since = now
                log.warning("Still waiting for %s. %s", id, error)
            hopeless = time.time() > deadline and now - down_since > _LEAST_PATIENCE_SECONDS
            if now >= give_up or hopeless:
                raise
            pause = error.retry_after if isinstance(error, TooMany) else _RETRY_SECONDS
        else:
            if d.status != "pending" or time.monotonic() >= give_up:
                return d
            deadline, down_since = d.deadline.timestamp(), None
            # A server that is shutting down answers at once, however long it is asked to wait.
            pause = min(wait, _RETRY_SECONDS) - (time.monotonic() - asked_at)
        yield Pause(max(min(pause, give_up - time.monotonic()), 0))
        wait = max(min(_POLL_SECONDS, give_up - time.monotonic()), 0)


class Operations:
    def __init__(self, url: str | None, token: str | None, timeout: float) -> None:
        self._wire = Wire(url, token, timeout)

    @property
    def url(self) -> str:
        return self._wire.url

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r})"

    @operation
    def whoami(self) -> Steps[WhoAmI]:
        return self._wire.call("GET", "/v1/whoami", WhoAmI)

    @operation
    def get(self, id: str, wait: float = 0) -> Steps[DelegationView]:
        """One delegation. While it is pending, the server holds on for `wait` seconds (to 60)."""
        return _get(self._wire, id, wait)

    @operation
    def wait(self, id: str, timeout: float | None = None) -> Steps[DelegationView]:
        """The delegation once it is decided, or still `pending` after `timeout` seconds.

        It outlasts a restart of Protem. It raises `Unavailable` if Protem is away when the
        timeout ends, or has been for a minute and the request's own deadline has passed.
        """
        return _wait(self._wire, id, timeout)

    @operation
    def list(self, /, **filters: Any) -> Steps[Page[DelegationView]]:
        """Newest first. Filters are named like the fields, plus `limit` and `cursor`."""
        return page(self._wire, **filters)

    @operation
    def approve(
        self,
        id: str,
        *,
        resource: str | None = None,
        ttl_seconds: int | None = None,
        max_uses: int | None = None,
    ) -> Steps[DelegationView]:
        """Vote for a request, or for less. It stays `pending` until enough people have."""
        body = checked(Approval, resource=resource, ttl_seconds=ttl_seconds, max_uses=max_uses)
        return self._wire.call("POST", _path(id, "/approve"), DelegationView, json=body)

    @operation
    def deny(self, id: str, *, reason: str | None = None) -> Steps[DelegationView]:
        body = checked(Denial, reason=reason)
        return self._wire.call("POST", _path(id, "/deny"), DelegationView, json=body)

    @operation
    def revoke(
        self, id: str | None = None, *, vc_jti: str | None = None, reason: str | None = None
    ) -> Steps[Receipt]:
        """End a grant or withdraw a request. Safe to repeat."""
        body = checked(Revocation, id=id, vc_jti=vc_jti, reason=reason)
        return self._wire.call("POST", "/v1/revoke", Receipt, json=body)

    @operation
    def cascade(
        self,
        *,
        task: str | None = None,
        actor: str | None = None,
        subject: str | None = None,
        approver: str | None = None,
        all: bool = False,
        reason: str | None = None,
    ) -> Steps[CascadeResult]:
        """End every grant and request that matches the one selector given."""
        selectors = {"task": task, "actor": actor, "subject": subject, "approver": approver}
        body = checked(Cascade, **selectors, all=all or None, reason=reason)
        return self._wire.call("POST", "/v1/revocation/cascade", CascadeResult, json=body)

    @operation
    def credential(self, id: str) -> Steps[str]:
        """A live grant's signed form, a `vc+jwt`."""
        return (yield from self._wire.call("GET", _path(id, "/vc"), CredentialView)).vc

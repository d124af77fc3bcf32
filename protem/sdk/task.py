"""One piece of an agent's work, and the calls made for it."""

import re
from collections.abc import Mapping
from typing import Any, Generic, Self, TypeVar

import httpx2

from protem.domain import resources
from protem.domain.arguments import canonical, digest
from protem.domain.delegation import OPEN
from protem.domain.errors import Forbidden, ProtemError
from protem.domain.messages import Body, Name, Resource
from protem.domain.messages.delegations import (
    CascadeResult,
    Check,
    CheckResult,
    DelegationRequest,
    DelegationView,
    Receipt,
)
from protem.sdk._operations import caller, page
from protem.sdk._proxy import HELD_CALL_SECONDS, ProxyRoute
from protem.sdk._steps import Awaiting, Blocking, Steps, operation
from protem.sdk._wire import Wire, checked
from protem.sdk.decision import Decision
from protem.sdk.errors import audit_seq_in, error_in

Arguments = Mapping[str, Any]
Runner = TypeVar("Runner", bound=Blocking | Awaiting)

_END_NOTE = "The task ended."
# A header cannot hold these, or loses them at its ends.
_NOT_IN_A_HEADER = re.compile(r"[\x00-\x20\x7f]")


def _utf8(headers: dict[str, str | None]) -> dict[str, bytes]:
    return {name: value.encode() for name, value in headers.items() if value is not None}


class _Who(Body):
    task: Name
    actor: Name | None
    on_behalf_of: Name | None

    def headers(self) -> dict[str, bytes]:
        return _utf8(
            {
                "X-Palonexus-Task": self.task,
                "X-Palonexus-Actor": self.actor,
                "X-Palonexus-On-Behalf-Of": self.on_behalf_of,
            }
        )


class _What(Body):
    action: Name
    resource: Resource
    args_digest: str | None
    call_id: Name | None

    def headers(self) -> dict[str, bytes]:
        resource = _NOT_IN_A_HEADER.sub(lambda char: f"%{ord(char[0]):02X}", self.resource)
        return _utf8(
            {
                "X-Palonexus-Service": resources.service_of(resource),
                "X-Palonexus-Action": self.action,
                "X-Palonexus-Resource": resource,
                "X-Protem-Args-Digest": self.args_digest,
                "X-Protem-Call-Id": self.call_id,
            }
        )


def _plain(arguments: Arguments) -> object:
    return dict(arguments) if isinstance(arguments, Mapping) else arguments


def _digest(arguments: Arguments | None) -> str | None:
    return None if arguments is None else digest(_plain(arguments))


def _decision_in(response: httpx2.Response) -> Decision:
    seq = audit_seq_in(response)
    if seq is None:
        raise error_in(response)
    headers = httpx2.Headers(response.headers.raw, encoding="utf-8")
    return Decision(
        allow=response.status_code == 200,
        needs_human_approval=headers.get("x-palonexus-needs-approval") == "true",
        reason=headers.get("x-palonexus-deny-reason"),
        subject=headers.get("x-palonexus-subject"),
        delegation_id=headers.get("x-protem-delegation"),
        audit_seq=seq,
    )


class _TaskOperations(Generic[Runner]):
    def __init__(
        self, client: Runner, wire: Wire, id: str, on_behalf_of: str | None, actor: str | None
    ) -> None:
        self._client: Runner = client
        self._wire = wire
        self.id = id
        self.on_behalf_of = on_behalf_of
        self.actor = actor

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r})"

    def _who(self) -> dict[str, bytes]:
        who = checked(_Who, task=self.id, actor=self.actor, on_behalf_of=self.on_behalf_of)
        return who.headers()

    def _actor(self) -> Steps[str]:
        return (yield from caller(self._wire)) if self.actor is None else self.actor

    @operation
    def check(
        self, action: str, resource: str, arguments: Arguments | None = None
    ) -> Steps[Decision]:
        """Whether the call would be allowed now. It spends no use."""
        asked = checked(
            Check,
            actor=(yield from self._actor()),
            task=self.id,
            action=action,
            resource=resource,
            on_behalf_of=self.on_behalf_of,
            args_digest=_digest(arguments),
        )
        try:
            said = yield from self._wire.call(
                "GET", "/v1/delegations/check", CheckResult, params=asked
            )
        except Forbidden as error:
            return Decision(allow=False, reason=error.code)
        return Decision(
            allow=said.allow,
            needs_human_approval=said.needs_approval,
            reason=None if said.allow else said.reason,
            subject=said.subject,
            delegation_id=said.delegation_id,
        )

    @operation
    def authorize(
        self,
        action: str,
        resource: str,
        arguments: Arguments | None = None,
        call_id: str | None = None,
    ) -> Steps[Decision]:
        """Decide a call that is about to be made. An allow spends a use, so it is never retried.

        A `call_id` is allowed once, however many processes ask.
        """
        what = checked(
            _What, action=action, resource=resource, args_digest=_digest(arguments), call_id=call_id
        )
        headers = self._who() | what.headers()
        return _decision_in((yield self._wire.request("POST", "/authz", headers=headers)))

    @operation
    def request_delegation(
        self,
        action: str,
        resource: str,
        *,
        reason: str,
        ttl_seconds: int | None = None,
        max_uses: int | None = None,
        arguments: Arguments | None = None,
        idempotency_key: str | None = None,
    ) -> Steps[DelegationView]:
        """Ask a person. Asking again while the same request is pending returns that one."""
        if arguments is not None:
            # Written as JSON, a NaN or a date would turn into some other argument.
            canonical(_plain(arguments))
        body = checked(
            DelegationRequest,
            actor_name=(yield from self._actor()),
            task=self.id,
            on_behalf_of=self.on_behalf_of,
            action=action,
            resource=resource,
            reason=reason,
            ttl_seconds=ttl_seconds,
            max_uses=max_uses,
            arguments=arguments,
            idempotency_key=idempotency_key,
        )
        path = "/v1/delegations/request"
        return (yield from self._wire.call("POST", path, DelegationView, json=body))

    @operation
    def end(self) -> Steps[int]:
        """End the task's grants and withdraw its requests. Returns how many there were."""
        return self._end()

    def _end(self) -> Steps[int]:
        wire = self._wire
        me = yield from caller(wire)
        if self.actor in (None, me):
            body = {"task": self.id, "reason": _END_NOTE}
            done = yield from wire.call("POST", "/v1/revocation/cascade", CascadeResult, json=body)
            return done.revoked
        # A broker may not cascade for the agent that it serves, only revoke what it asked for.
        ids: list[str] = []
        cursor = None
        while True:
            found = yield from page(wire, task=self.id, actor_name=self.actor, cursor=cursor)
            ids += [d.id for d in found.items if d.status in OPEN and d.requester == me]
            if (cursor := found.next) is None:
                break
        for id in ids:
            yield from wire.call(
                "POST", "/v1/revoke", Receipt, json={"id": id, "reason": _END_NOTE}
            )
        return len(ids)

    def _leave(self, raised: BaseException | None) -> Steps[None]:
        try:
            yield from self._end()
        except ProtemError as error:
            if raised is None:
                raise
            raised.add_note(f"The grants of {self.id} could not be ended. {error}")


class Task(_TaskOperations[Blocking], Blocking):
    """As a context manager, it ends the task's grants on the way out."""

    def _http(self) -> httpx2.Client:
        return self._client._http()

    def proxy(self, service: str, *, timeout: float = HELD_CALL_SECONDS) -> httpx2.Client:
        """An HTTP client that calls `service` for this task, through Protem's proxy."""
        route = ProxyRoute(self._wire, service, self._who())
        return httpx2.Client(**route.options(timeout), event_hooks={"request": [route.admit]})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, raised: BaseException | None, trace: object) -> None:
        self._run(self._leave(raised))


class AsyncTask(_TaskOperations[Awaiting], Awaiting):
    """As an async context manager, it ends the task's grants on the way out."""

    def _http(self) -> httpx2.AsyncClient:
        return self._client._http()

    def proxy(self, service: str, *, timeout: float = HELD_CALL_SECONDS) -> httpx2.AsyncClient:
        """An HTTP client that calls `service` for this task, through Protem's proxy."""
        route = ProxyRoute(self._wire, service, self._who())
        return httpx2.AsyncClient(**route.options(timeout), event_hooks={"request": [route.aadmit]})

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, raised: BaseException | None, trace: object) -> None:
        await self._run(self._leave(raised))

"""An agent's tool that reads a runbook through the gate of `runbooks-api`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

import httpx2

from protem import NeedsApproval, ProofAuth, SigningKey, Unavailable, raise_for_refusal, resource
from protem.domain.resources import covers
from protem.sdk._wire import trust_for
from protem.sdk.client import Task

SERVICE = "runbooks-api"


@dataclass(frozen=True)
class RunbookContext:
    identity: SigningKey
    delegation_vcs: Mapping[str, str] = field(repr=False)
    """Credentials, each under the resource that it was granted for."""
    exec_state: Mapping[str, str]
    """`active_ticket_id`, `scope_in_use`, `task` and `ticketSource`."""

    def credential_for(self, wanted: str) -> str:
        covering = [granted for granted in self.delegation_vcs if covers(granted, wanted)]
        if not covering:
            raise NeedsApproval(
                "no_delegation", f"No credential covers {wanted}. Ask for a delegation first."
            )
        return self.delegation_vcs[wanted if wanted in covering else max(covering, key=len)]


def resource_for(name: str) -> str:
    """Refuses a name such as `*`, `..` or `a/b`, which is not that of one runbook."""
    return resource(SERVICE, "runbooks", name)


def read_runbook(context: RunbookContext, name: str, via: str | Task) -> str:
    """`via` is the service's own URL, or a task, whose calls go through Protem's proxy."""
    credential = context.credential_for(resource_for(name))
    with (
        httpx2.Client(base_url=via, timeout=60, **trust_for(via))
        if isinstance(via, str)
        else via.proxy(SERVICE)
    ) as http:
        auth = ProofAuth(
            SERVICE,
            http.base_url,
            identity=context.identity,
            credential=credential,
            exec_state=context.exec_state,
        )
        try:
            response = http.get(f"/runbooks/{quote(name)}", auth=auth)
            return raise_for_refusal(response).raise_for_status().text
        except httpx2.HTTPError as error:
            raise Unavailable(
                "service_unavailable", f"{SERVICE} gave no runbook ({error}). Check that it is up."
            ) from error

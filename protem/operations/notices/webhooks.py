"""Signed Standard Webhooks."""

import asyncio
import json
from datetime import UTC, datetime
from hashlib import sha256

import httpx2
from standardwebhooks.webhooks import Webhook

from protem.domain.messages.delegations import DelegationView
from protem.domain.notices import inert
from protem.domain.text import rfc3339, visible
from protem.operations.notices.parcel import Parcel, Undelivered

_PATIENCE_SECONDS = 15
_FIELDS = {
    *("id", "kind", "status", "end_reason", "actor_name", "on_behalf_of", "service", "action"),
    *("ttl_seconds", "max_uses", "approvals_required", "approver", "not_after", "uses"),
}


class WebhookSender:
    def __init__(self, url: str, secret: str) -> None:
        self._url = url
        self._signer = Webhook(secret)
        self._http = httpx2.AsyncClient(timeout=None)

    async def send(self, parcel: Parcel) -> None:
        # The same on every attempt and every worker, so that a receiver can drop a repeat.
        key = f"{parcel.delegation.id} {parcel.event} {parcel.channel}"
        id = f"msg_{sha256(key.encode()).hexdigest()[:32]}"
        body, now = _body(parcel), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(id, now, body),
        }
        try:
            async with (
                asyncio.timeout(_PATIENCE_SECONDS),
                # Streamed, so that the answer's body, of whatever size, is never read.
                self._http.stream("POST", self._url, content=body, headers=headers) as answer,
            ):
                if not answer.is_success:
                    raise Undelivered(f"it answered {answer.status_code}")
        except (httpx2.HTTPError, TimeoutError) as error:
            # Only the kind of error: its text may quote the URL.
            raise Undelivered(type(error).__name__) from None

    async def close(self) -> None:
        await self._http.aclose()


def _body(parcel: Parcel) -> bytes:
    d, notice = parcel.delegation, parcel.notice
    view = DelegationView.of(d, parcel.public_url)
    if parcel.event == "requested":
        at = d.created_at
    else:
        at = d.votes[-1].at if parcel.event == "approved" else d.ended_at or d.due_at
    return json.dumps(
        {
            "type": f"delegation.{parcel.event}",
            "timestamp": rfc3339(at),
            "text": f"{notice.title}\n{notice.body()}",
            "data": {
                **view.model_dump(mode="json", by_alias=True, include=_FIELDS),
                "task": visible(d.task),
                "resource": visible(d.terms.resource),
                "reason": inert(d.reason),
                "url": notice.url,
                "mayApprove": parcel.to,
            },
        }
    ).encode()

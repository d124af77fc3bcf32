"""Requests that the proxy holds."""

import base64
import codecs
from typing import Any, Literal, Self

from pydantic import Field

from protem.domain.delegation import Delegation, HeldRequest
from protem.domain.messages.delegations import DelegationFilter, DelegationView


class HoldFilter(DelegationFilter):
    kind: Literal["hold"] = "hold"


class HoldView(DelegationView):
    """A hold, with the request that an approval sends.

    The request's fields are null once a large one that nobody answered has been discarded.
    """

    method: str | None = None
    path: str | None = Field(default=None, description="Decoded, and below the upstream's URL.")
    query: str | None = Field(default=None, description="As it is sent, without the `?`.")
    headers: list[tuple[str, str]] | None = Field(
        default=None, description="Those of the agent's that are sent, as names and values."
    )
    body: str | None = Field(default=None, description="Null if it is not UTF-8.")
    body_base64: str | None = Field(default=None, description="Set if it is not UTF-8.")
    body_bytes: int | None = Field(default=None, description="The size of the whole body.")
    body_truncated: bool = Field(
        default=False, description="A list gives only the start of a long body. Fetch the hold."
    )

    @classmethod
    def of_hold(
        cls, d: Delegation, held: HeldRequest | None, body_bytes: int, public_url: str
    ) -> Self:
        """`held` has the body or its start, and `body_bytes` is the size of the whole."""
        fields: dict[str, Any] = dict(DelegationView.of(d, public_url))
        if held is None:
            return cls(**fields)
        truncated = len(held.body) < body_bytes
        try:
            # The start of a text may end in the middle of a character.
            fields["body"] = codecs.getincrementaldecoder("utf-8")().decode(
                held.body, final=not truncated
            )
        except UnicodeError:
            fields["body_base64"] = base64.b64encode(held.body).decode()
        return cls(
            **fields,
            method=held.method,
            path=held.path,
            query=held.query,
            headers=list(held.headers),
            body_bytes=body_bytes,
            body_truncated=truncated,
        )

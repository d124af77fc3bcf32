"""Pointing an httpx2 client at one service behind Protem's proxy."""

from typing import Any
from urllib.parse import quote

import httpx2

from protem.domain.errors import Invalid
from protem.sdk._wire import Wire, path_below

# By default the proxy holds a call for 120 s, and then gives the upstream 60 s.
HELD_CALL_SECONDS = 190


class ProxyRoute:
    def __init__(self, wire: Wire, service: str, headers: dict[str, bytes]) -> None:
        self._wire = wire
        self._url = f"{wire.url}/proxy/{quote(service, safe='')}"
        self._headers = wire.headers(headers)

    def options(self, timeout: float) -> dict[str, Any]:
        given = {"base_url": self._url, "headers": self._headers, "timeout": timeout}
        return self._wire.options | given

    def admit(self, request: httpx2.Request) -> None:
        """An absolute URL or a `..` would take the agent's token somewhere else."""
        if path_below(self._url, request.url) is None:
            raise Invalid(
                "outside_the_proxy", f"This client calls {self._url}/ only. Give a path below it."
            )

    async def aadmit(self, request: httpx2.Request) -> None:
        self.admit(request)

"""How the sample's upstreams know Protem's proxy, and how they find Protem."""

import hmac
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated

from fastapi import Header, HTTPException

from protem import sample
from protem.domain.errors import Unavailable
from protem.local import access


def demand_secret(data_dir: Path, service: str) -> Callable[[str], Awaitable[None]]:
    """A dependency that lets in only the proxy, which alone has the service's secret."""
    secret_file = sample.secret_file(data_dir, service)

    async def demand(authorization: Annotated[str, Header()] = "") -> None:
        expected = b"Bearer " + secret_file.read_bytes().strip()
        if not hmac.compare_digest(authorization.encode(), expected):
            raise HTTPException(401, "Send this service's secret.", {"WWW-Authenticate": "Bearer"})

    return demand


def local_access(data_dir: Path, name: str) -> tuple[str, str]:
    """Protem's URL, and the token that `--sample` made for `name`."""
    local = access.read(data_dir)
    if local is None or name not in local.tokens:
        raise Unavailable(
            "sample_not_installed", f"{data_dir} has no token for {name}. Use --sample."
        )
    return local.url, local.tokens[name]

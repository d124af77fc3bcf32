"""Lend an AI agent one narrow authority, for minutes, after a named person approved it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from protem.domain.errors import Forbidden, ProtemError, Unavailable
    from protem.sdk.client import AsyncClient, Client
    from protem.sdk.decision import Decision
    from protem.sdk.errors import Denied, Expired, NeedsApproval, Revoked
    from protem.sdk.resources import resource

__all__ = [
    "AsyncClient",
    "Client",
    "Decision",
    "Denied",
    "Expired",
    "Forbidden",
    "NeedsApproval",
    "ProtemError",
    "Revoked",
    "Unavailable",
    "resource",
]

# Loaded on first use, since the command line and every workflow import this package too.
_MODULES = {
    "domain.errors": ("Forbidden", "ProtemError", "Unavailable"),
    "sdk.client": ("AsyncClient", "Client"),
    "sdk.decision": ("Decision",),
    "sdk.errors": ("Denied", "Expired", "NeedsApproval", "Revoked"),
    "sdk.resources": ("resource",),
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"protem.{module}"), name)
        raise AttributeError(f"module 'protem' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

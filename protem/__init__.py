"""Lend an AI agent one narrow authority, for minutes, after a named person approved it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from protem.credentials.keys import SigningKey
    from protem.domain.errors import Forbidden, ProtemError, Unavailable
    from protem.sdk.client import AsyncClient, Client
    from protem.sdk.decision import Decision
    from protem.sdk.errors import Denied, Expired, NeedsApproval, Revoked, raise_for_refusal
    from protem.sdk.fastapi import ResourceGate
    from protem.sdk.gate import Admission
    from protem.sdk.proof import ProofAuth
    from protem.sdk.resources import resource

__all__ = [
    "Admission",
    "AsyncClient",
    "Client",
    "Decision",
    "Denied",
    "Expired",
    "Forbidden",
    "NeedsApproval",
    "ProofAuth",
    "ProtemError",
    "ResourceGate",
    "Revoked",
    "SigningKey",
    "Unavailable",
    "raise_for_refusal",
    "resource",
]

# Loaded on first use, since the command line and every workflow import this package too.
_MODULES = {
    "credentials.keys": ("SigningKey",),
    "domain.errors": ("Forbidden", "ProtemError", "Unavailable"),
    "sdk.client": ("AsyncClient", "Client"),
    "sdk.decision": ("Decision",),
    "sdk.errors": ("Denied", "Expired", "NeedsApproval", "Revoked", "raise_for_refusal"),
    "sdk.fastapi": ("ResourceGate",),
    "sdk.gate": ("Admission",),
    "sdk.proof": ("ProofAuth",),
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

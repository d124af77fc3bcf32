"""Signing in to the console, and the session that every other page depends on."""

from fastapi import APIRouter

from protem.console.signin import account, oidc, pages
from protem.console.signin.session import Session, SignedIn, still_signed_in

__all__ = ["Session", "SignedIn", "router", "still_signed_in"]

router = APIRouter(include_in_schema=False)
for _module in (pages, oidc, account):
    router.include_router(_module.router)

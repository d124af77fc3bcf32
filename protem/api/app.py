"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI

from protem.api import (
    audit,
    delegations,
    egress,
    errors,
    identity,
    leases,
    presentations,
    public,
    reference,
    sessions,
    simulate,
)
from protem.operations.context import Context


def create_app(ctx: Context) -> FastAPI:
    app = FastAPI(
        title="Protem",
        version=version("protem"),
        summary="Lend an AI agent one narrow authority, for minutes, after a person approved it.",
        # FastAPI's own pages load their scripts from another host.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.ctx = ctx
    errors.install(app)
    for module in (
        delegations,
        egress,
        presentations,
        simulate,
        audit,
        identity,
        leases,
        sessions,
        public,
    ):
        app.include_router(module.router)
    reference.install(app)
    return app

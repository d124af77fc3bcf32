"""The console: server-rendered pages for approvers, operators and auditors."""

from fastapi import FastAPI

from protem.console import assets, audit, delegation, errors, live, queues, signin, simulator


def install(app: FastAPI) -> None:
    errors.install(app)
    for module in (assets, signin, queues, delegation, live, simulator, audit):
        app.include_router(module.router, include_in_schema=False)

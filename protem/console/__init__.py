"""The console: server-rendered pages for approvers, operators and auditors."""

from fastapi import FastAPI

from protem.console import assets


def install(app: FastAPI) -> None:
    for module in (assets,):
        app.include_router(module.router, include_in_schema=False)

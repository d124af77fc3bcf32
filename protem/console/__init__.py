"""The console: server-rendered pages for approvers, operators and auditors."""

from fastapi import FastAPI


def install(app: FastAPI) -> None:
    pass

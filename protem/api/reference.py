"""The API's reference page."""

from fastapi import FastAPI


def install(app: FastAPI) -> None:
    pass

"""The sample's `scale_deployment`: a service with no gate of its own, only a secret."""

import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Header, HTTPException, Request
from pydantic import BaseModel, Field, ValidationError
from starlette.types import ASGIApp

from protem import sample


class Scale(BaseModel):
    replicas: int = Field(strict=True, ge=0, le=1000)


@asynccontextmanager
async def app(data_dir: Path) -> AsyncIterator[ASGIApp]:
    secret_file = sample.secret_file(data_dir, "scale_deployment")
    calls: list[dict[str, Any]] = []

    async def demand_secret(authorization: Annotated[str, Header()] = "") -> None:
        expected = b"Bearer " + secret_file.read_bytes().strip()
        if not hmac.compare_digest(authorization.encode(), expected):
            raise HTTPException(401, "Send this service's secret.", {"WWW-Authenticate": "Bearer"})

    api = FastAPI(dependencies=[Depends(demand_secret)], openapi_url=None)

    @api.post("/deployments/{name}/scale")
    async def scale(name: str, request: Request) -> dict[str, Any]:
        try:
            wanted = Scale.model_validate_json(await request.body())
        except ValidationError:
            raise HTTPException(422, 'Send a body such as {"replicas": 3}.') from None
        call = {
            "deployment": name,
            "replicas": wanted.replicas,
            "actor": request.headers.get("x-palonexus-actor"),
            "subject": request.headers.get("x-palonexus-subject"),
            "task": request.headers.get("x-palonexus-task"),
        }
        calls.append(call)
        return call

    @api.get("/calls")
    async def list_calls() -> list[dict[str, Any]]:
        """Each scaling since the service started, oldest first."""
        return calls

    yield api

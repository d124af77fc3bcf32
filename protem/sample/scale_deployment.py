"""The sample's `scale_deployment`: a service with no gate of its own, only a secret."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, HTTPException, Request
from pydantic import BaseModel, Field, ValidationError
from starlette.types import ASGIApp

from protem.sample.secret import demand_secret


class Scale(BaseModel):
    replicas: int = Field(strict=True, ge=0, le=1000)


@asynccontextmanager
async def app(data_dir: Path) -> AsyncIterator[ASGIApp]:
    calls: list[dict[str, Any]] = []
    secret = Depends(demand_secret(data_dir, "scale_deployment"))
    api = FastAPI(dependencies=[secret], openapi_url=None)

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

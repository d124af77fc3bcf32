"""`runbooks-api`: a service with a resource gate of its own."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import PlainTextResponse

from protem import AsyncClient, ResourceGate
from protem.sample.secret import local_access

SERVICE = "runbooks-api"

RUNBOOKS = {
    "db-failover": """\
# Database failover

1. Confirm from two zones that the primary is down.
2. Fence it, so that it cannot take writes if it returns.
3. Promote the replica with the least lag.
4. Point the connection pool at the new primary, and restart the web deployment.
""",
    "cache-flush": """\
# Cache flush

1. Check that the database can take the uncached load.
2. Flush one shard at a time, and let its hit rate recover before the next.
""",
    "rollback-deploy": """\
# Rolling back a deployment

1. Find the last release that was healthy for an hour.
2. Check that no migration since then has dropped a column.
3. Roll back, and watch the error rate for ten minutes.
""",
}


@asynccontextmanager
async def app(data_dir: Path) -> AsyncIterator[FastAPI]:
    async with AsyncClient(*local_access(data_dir, f"service:{SERVICE}")) as client:
        gate = ResourceGate(SERVICE, client, ticket_source="incy")
        service = FastAPI(openapi_url=None, dependencies=[Depends(gate)])

        @service.get("/runbooks/{name}", response_class=PlainTextResponse)
        async def read_runbook(name: str) -> str:
            if name not in RUNBOOKS:
                known = f"There is no such runbook. There are: {', '.join(RUNBOOKS)}."
                raise HTTPException(404, {"code": "not_found", "message": known})
            return RUNBOOKS[name]

        yield service

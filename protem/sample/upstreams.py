"""Serves the sample's upstreams: `python -m protem.sample.upstreams DATA_DIR PORT`.

Each is a module whose `app(data_dir)` is an async context manager that gives an ASGI application.
It is imported when it is first called, since some take seconds to load.
"""

import asyncio
import sys
from importlib import import_module
from pathlib import Path

from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.types import ASGIApp, Receive, Scope, Send

from protem.listening import listening

_MODULES = {
    "runbooks-api": "protem.sample.runbooks_api",
    "scale_deployment": "protem.sample.scale_deployment",
    "tickets-mcp": "protem.sample.tickets_mcp",
    "access-broker": "protem.sample.access_broker",
}


class _Lazy:
    def __init__(self, module: str, data_dir: Path) -> None:
        self._module = module
        self._data_dir = data_dir
        self._app: asyncio.Future[ASGIApp] = asyncio.Future()
        self._running: asyncio.Task[None] | None = None

    async def _run(self) -> None:
        try:
            async with import_module(self._module).app(self._data_dir) as app:
                self._app.set_result(app)
                await asyncio.Future()
        except Exception as error:
            self._app.set_exception(error)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._running = self._running or asyncio.create_task(self._run())
        await (await asyncio.shield(self._app))(scope, receive, send)


async def serve(data_dir: Path, port: int) -> None:
    mounts = [Mount(f"/{name}", _Lazy(module, data_dir)) for name, module in _MODULES.items()]
    async with listening(Starlette(routes=mounts), "127.0.0.1", port):
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1]), int(sys.argv[2])))

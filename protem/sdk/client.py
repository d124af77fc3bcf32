"""`Client` and `AsyncClient`. Their methods are written once, in `_operations` and `task`."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Self

import httpx2

from protem.sdk._operations import Operations
from protem.sdk._steps import Awaiting, Blocking, unreachable
from protem.sdk._wire import Fields, Model
from protem.sdk.decision import Decision
from protem.sdk.errors import error_in
from protem.sdk.task import AsyncTask, Task

__all__ = ["AsyncClient", "AsyncTask", "Client", "Decision", "Task"]


class Client(Operations, Blocking):
    """Protem's API, with one caller's token. Threads may share it."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float = 30
    ) -> None:
        """`url` and `token` default to `PROTEM_URL` and `PROTEM_TOKEN`. `timeout` is in seconds."""
        super().__init__(url, token, timeout)
        self._pool = httpx2.Client(**self._wire.options)

    def _http(self) -> httpx2.Client:
        return self._pool

    def task(self, task_id: str, on_behalf_of: str | None = None, actor: str | None = None) -> Task:
        """Calls for one piece of work. A broker names the `actor` that it asks for."""
        return Task(self, self._wire, task_id, on_behalf_of, actor)

    def call(
        self,
        method: str,
        path: str,
        *,
        answer: type[Model],
        json: Fields | None = None,
        params: Fields | None = None,
        content: bytes | None = None,
    ) -> Model:
        """Any call of the API. Fields of `json` and `params` that are `None` are left out."""
        steps = self._wire.call(method, path, answer, json=json, params=params, content=content)
        return self._run(steps)

    @contextmanager
    def stream(
        self, method: str, path: str, *, params: Fields | None = None
    ) -> Iterator[httpx2.Response]:
        """A successful answer, not yet read. One that breaks off raises `Unavailable`."""
        request = self._wire.request(method, path, params=params)
        try:
            with closing(self._pool.send(request, stream=True)) as response:
                if not response.is_success:
                    response.read()
                    raise error_in(response)
                yield response
        except httpx2.RequestError as error:
            raise unreachable(request, error) from error

    def close(self) -> None:
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Operations, Awaiting):
    """As `Client`, for asyncio. It may be used from one event loop after another."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float = 30
    ) -> None:
        """`url` and `token` default to `PROTEM_URL` and `PROTEM_TOKEN`. `timeout` is in seconds."""
        super().__init__(url, token, timeout)
        self._pools: dict[asyncio.AbstractEventLoop, httpx2.AsyncClient] = {}

    def _http(self) -> httpx2.AsyncClient:
        # A connection belongs to the loop that opened it.
        loop = asyncio.get_running_loop()
        pool = self._pools.get(loop)
        if pool is None:
            pool = httpx2.AsyncClient(**self._wire.options)
            running = {k: kept for k, kept in self._pools.copy().items() if not k.is_closed()}
            self._pools = {**running, loop: pool}
        return pool

    def task(
        self, task_id: str, on_behalf_of: str | None = None, actor: str | None = None
    ) -> AsyncTask:
        """Calls for one piece of work. A broker names the `actor` that it asks for."""
        return AsyncTask(self, self._wire, task_id, on_behalf_of, actor)

    async def call(
        self,
        method: str,
        path: str,
        *,
        answer: type[Model],
        json: Fields | None = None,
        params: Fields | None = None,
        content: bytes | None = None,
    ) -> Model:
        """Any call of the API. Fields of `json` and `params` that are `None` are left out."""
        steps = self._wire.call(method, path, answer, json=json, params=params, content=content)
        return await self._run(steps)

    async def aclose(self) -> None:
        if pool := self._pools.pop(asyncio.get_running_loop(), None):
            await pool.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

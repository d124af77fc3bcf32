"""Each operation is written once, as a generator of requests and pauses.

`Blocking` and `Awaiting` run such a generator, and `operation` makes it a method of either.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

import httpx2

from protem.domain.errors import Unavailable

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Pause:
    seconds: float


Steps = Generator[httpx2.Request | Pause, Any, T]
"""It is sent the response to each request, or thrown `Unavailable`."""


def unreachable(request: httpx2.Request, error: httpx2.RequestError) -> Unavailable:
    origin = request.url.copy_with(raw_path=b"")
    return Unavailable(
        "unreachable",
        f"There was no answer from {origin} ({str(error) or type(error).__name__}). "
        "Check the address, and that the server is running.",
    )


class Blocking(ABC):
    @abstractmethod
    def _http(self) -> httpx2.Client: ...

    def _run(self, steps: Steps[T]) -> T:
        try:
            step = next(steps)
            while True:
                if isinstance(step, Pause):
                    time.sleep(step.seconds)
                    step = next(steps)
                    continue
                try:
                    response = self._http().send(step)
                except httpx2.RequestError as error:
                    step = steps.throw(unreachable(step, error))
                else:
                    step = steps.send(response)
        except StopIteration as done:
            result: T = done.value
            return result


class Awaiting(ABC):
    @abstractmethod
    def _http(self) -> httpx2.AsyncClient: ...

    async def _run(self, steps: Steps[T]) -> T:
        try:
            step = next(steps)
            while True:
                if isinstance(step, Pause):
                    await asyncio.sleep(step.seconds)
                    step = next(steps)
                    continue
                try:
                    response = await self._http().send(step)
                except httpx2.RequestError as error:
                    step = steps.throw(unreachable(step, error))
                else:
                    step = steps.send(response)
        except StopIteration as done:
            result: T = done.value
            return result


class operation(Generic[P, T]):
    """A method that blocks on a `Blocking` object, and is a coroutine on an `Awaiting` one."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        self.__doc__ = steps.__doc__

        @wraps(steps)
        def blocking(owner: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> T:
            return owner._run(steps(owner, *args, **kwargs))

        @wraps(steps)
        async def awaiting(owner: Awaiting, /, *args: P.args, **kwargs: P.kwargs) -> T:
            return await owner._run(steps(owner, *args, **kwargs))

        self._blocking, self._awaiting = blocking, awaiting

    @overload
    def __get__(self, owner: None, kind: type, /) -> Self: ...
    @overload
    def __get__(self, owner: Blocking, kind: type, /) -> Callable[P, T]: ...
    @overload
    def __get__(self, owner: Awaiting, kind: type, /) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, owner: object, kind: type, /) -> object:
        if owner is None:
            return self
        method = self._awaiting if isinstance(owner, Awaiting) else self._blocking
        return MethodType(method, owner)

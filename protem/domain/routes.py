"""Routes: which action and resource a real HTTP request stands for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from protem.domain.errors import Forbidden
from protem.domain.organisation import Action, Route, Service
from protem.domain.resources import decode_path
from protem.domain.text import visible

PLACEHOLDER = re.compile(r"\{([A-Za-z_][A-Za-z0-9_-]*)(\.\.\.)?\}")
_MAX_CACHED_SERVICES = 4096

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Routed:
    action: Action
    resource: str
    """Normalised: `<service>:/<path>`."""
    path: str
    """Decoded. This is the path that was checked, so it is the one to forward."""


@dataclass(slots=True)
class RouteTree(Generic[T]):
    """Routes by method, then by each segment of their path."""

    literal: dict[str, "RouteTree[T]"] = field(default_factory=dict)
    any_one: "RouteTree[T] | None" = None
    ends_here: T | None = None
    takes_rest: T | None = None

    def add(self, method: str, template: str, value: T) -> None:
        node = self.literal.setdefault(method, RouteTree())
        for segment in _segments(template):
            if _is_rest(segment):
                node.takes_rest = value
                return
            if segment.startswith("{"):
                node.any_one = node.any_one or RouteTree()
                node = node.any_one
            else:
                node = node.literal.setdefault(segment, RouteTree())
        node.ends_here = value

    def match(self, method: str, segments: list[str]) -> T | None:
        """The route that a request's path fits."""
        nodes = [self.literal[method]] if method in self.literal else []
        for segment in segments:
            reached = []
            for node in nodes:
                if node.takes_rest is not None:
                    return node.takes_rest
                if segment in node.literal:
                    reached.append(node.literal[segment])
                if node.any_one:
                    reached.append(node.any_one)
            nodes = reached
        for node in nodes:
            if node.ends_here is not None:
                return node.ends_here
        return None

    def overlapping(self, method: str, template: str) -> T | None:
        """A route that some request would fit as well as it fits `template`."""
        nodes = [self.literal[method]] if method in self.literal else []
        for segment in _segments(template):
            reached: list[RouteTree[T]] = []
            for node in nodes:
                if node.takes_rest is not None:
                    return node.takes_rest
                reached.extend(node._children(segment))
            nodes = reached
        while nodes:
            node = nodes.pop()
            if node.ends_here is not None:
                return node.ends_here
            if _is_rest(template):
                if node.takes_rest is not None:
                    return node.takes_rest
                nodes.extend(node._children("{any}"))
        return None

    def _children(self, segment: str) -> Iterator["RouteTree[T]"]:
        if self.any_one:
            yield self.any_one
        if segment.startswith("{"):
            yield from self.literal.values()
        elif segment in self.literal:
            yield self.literal[segment]


def _segments(path: str) -> list[str]:
    return path[1:].split("/")


def _is_rest(template: str) -> bool:
    return template.endswith("...}")


@dataclass(frozen=True, slots=True)
class _Target:
    action: Action
    resource: tuple[str | slice, ...] | None
    """Each part is literal, or a slice of the request's segments. None stands for the path."""


def _target(action: Action, route: Route) -> _Target:
    if route.resource == route.path:
        return _Target(action, None)
    slices = {
        segment: slice(index, None if _is_rest(segment) else index + 1)
        for index, segment in enumerate(_segments(route.path))
        if segment.startswith("{")
    }
    return _Target(action, tuple(slices.get(part, part) for part in _segments(route.resource)))


# A service cannot be hashed. Keeping it beside its tree stops its id from being reused.
_trees: dict[int, tuple[Service, RouteTree[_Target]]] = {}


def _tree(service: Service) -> RouteTree[_Target]:
    if cached := _trees.get(id(service)):
        return cached[1]
    tree: RouteTree[_Target] = RouteTree()
    for action in service.actions.values():
        for route in action.routes:
            tree.add(route.method, route.path, _target(action, route))
    if len(_trees) >= _MAX_CACHED_SERVICES:
        _trees.clear()
    _trees[id(service)] = service, tree
    return tree


def resolve(service: Service, method: str, raw_path: str) -> Routed:
    """What a request to `service` asks for. `raw_path` is as on the wire, with no query."""
    path = decode_path(raw_path)
    segments = _segments(path)
    target = _tree(service).match(method, segments)
    if target is None:
        raise Forbidden(
            "unknown_action",
            f"No route of {service.name} matches {visible(method)} {visible(path)}. "
            "Check the request, or add the route to an action in the organisation file.",
        )
    if target.resource is None:
        return Routed(target.action, f"{service.name}:{path}", path)
    parts = [p if isinstance(p, str) else "/".join(segments[p]) for p in target.resource]
    return Routed(target.action, f"{service.name}:/{'/'.join(parts)}", path)

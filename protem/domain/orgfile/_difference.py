"""What applying a file would change, in words for the person who reviews it."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from protem.domain.orgfile._shape import SECTIONS, Entry, OrgFile, RouteEntry


@dataclass(frozen=True, slots=True)
class Change:
    op: Literal["add", "change", "remove"]
    section: str
    name: str
    details: tuple[str, ...]


def difference(old: OrgFile | None, new: OrgFile) -> list[Change]:
    """By section, then by name. It is empty exactly when the two mean the same."""
    changes = []
    for section in SECTIONS:
        before: dict[str, Entry] = getattr(old, section) if old else {}
        after: dict[str, Entry] = getattr(new, section)
        for name in sorted(before.keys() | after.keys()):
            was, now = before.get(name), after.get(name)
            if was != now:
                details = tuple(_details("", was, now))
                if was is None:
                    changes.append(Change("add", section, name, details))
                else:
                    changes.append(Change("change" if now else "remove", section, name, details))
    return changes


def _details(label: str, was: object, now: object) -> Iterator[str]:
    """None stands for something that is not there."""
    if was == now:
        return
    either = was if now is None else now
    if isinstance(either, Entry | dict):
        before, after = _parts(was), _parts(now)
        for key in before | after:
            yield from _details(f"{label}.{key}" if label else key, before.get(key), after.get(key))
    elif isinstance(either, frozenset):
        had, has = (side if isinstance(side, frozenset) else frozenset() for side in (was, now))
        yield from (f"{label}: - {item}" for item in sorted(had - has))
        yield from (f"{label}: + {item}" for item in sorted(has - had))
    elif was is None or now is None:
        yield f"{label}: {'+' if was is None else '-'} {either}"
    else:
        yield f"{label}: {was} -> {now}"


def _parts(whole: object) -> dict[str, object]:
    if not isinstance(whole, Entry):
        return whole if isinstance(whole, dict) else {}
    return {
        field.alias or name: _readable(name, getattr(whole, name))
        for name, field in type(whole).model_fields.items()
    }


def _readable(name: str, value: object) -> object:
    if isinstance(value, bool):
        return "true" if value else None
    if name == "prefix" and value is not None:
        return f'"{value}"'
    if not isinstance(value, tuple):
        return value
    if name == "command":
        return shlex.join(value) or None
    return frozenset(_route(item) if isinstance(item, RouteEntry) else item for item in value)


def _route(route: RouteEntry) -> str:
    resource = "" if route.resource == route.path else f" (resource {route.resource})"
    return f"{route.method} {route.path}{resource}"

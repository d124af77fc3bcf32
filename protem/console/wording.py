"""The templates' filters: times, sizes, and text that someone else wrote."""

import json
import re
from collections.abc import Callable
from typing import Any

from markupsafe import Markup, escape

from protem.domain.resources import encode_path, is_glob
from protem.domain.text import rfc3339, to_datetime, visible

_SPELLED_OUT = re.compile(r"(?:⟨U\+[0-9A-F]+⟩)+")
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))
# Indenting deep JSON makes it many times longer.
_LONGEST_INDENTED = 4096


def foreign(text: str, keep_newlines: bool = False) -> Markup:
    """Whole, as text, in a direction of its own, and with what was invisible marked."""
    safe = str(escape(visible(text, keep_newlines=keep_newlines)))
    return Markup("<bdi>{}</bdi>").format(Markup(_SPELLED_OUT.sub(r"<mark>\g<0></mark>", safe)))


def editable(resource: str) -> str:
    """A field can mark nothing, so a resource with invisible characters is percent-encoded."""
    return resource if visible(resource) == resource else encode_path(resource)


def indented(canonical: str) -> str:
    if len(canonical) > _LONGEST_INDENTED:
        return canonical
    return json.dumps(json.loads(canonical), indent=2, ensure_ascii=False)


def duration(seconds: int) -> str:
    parts = []
    for unit, length in _UNITS:
        count, seconds = divmod(seconds, length)
        if count:
            parts.append(f"{count}\N{NO-BREAK SPACE}{unit}")
    return " ".join(parts) or "0\N{NO-BREAK SPACE}s"


def roughly(ms: int) -> str:
    """How long ago, in its largest unit. `clock.js` keeps it up to date in the same form."""
    return f"{duration(ms // 1000).partition(' ')[0]} ago" if ms >= 60_000 else "just now"


def countdown(ms: int) -> str:
    minutes, seconds = divmod(-(-max(ms, 0) // 1000), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def utc(ms: int) -> str:
    return f"{to_datetime(ms):%Y-%m-%d %H:%M:%S} UTC"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        *(foreign, editable, indented, visible, is_glob),
        *(duration, roughly, countdown, utc, rfc3339, counted),
    )
}

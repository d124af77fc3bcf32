"""The templates' filters: times, sizes, and text that someone else wrote."""

import json
import re
from collections.abc import Callable
from typing import Any

from markupsafe import Markup, escape

from protem.domain import wording
from protem.domain.resources import encode_path, is_glob
from protem.domain.text import rfc3339, visible
from protem.domain.wording import counted, utc

_SPELLED_OUT = re.compile(r"(?:⟨U\+[0-9A-F]+⟩)+")
# Indenting deep JSON makes it many times longer.
_LONGEST_INDENTED = 4096
_PHONE_LINE = 34


def foreign(text: str, keep_newlines: bool = False) -> Markup:
    """Whole, as text, in a direction of its own, and with what was invisible marked."""
    safe = str(escape(visible(text, keep_newlines=keep_newlines)))
    return Markup("<bdi>{}</bdi>").format(Markup(_SPELLED_OUT.sub(r"<mark>\g<0></mark>", safe)))


def resource(name: str) -> Markup:
    """One that is too long for a phone's line breaks before a slash, if it can."""
    shown = foreign(name)
    if len(name) > _PHONE_LINE:
        shown = Markup(re.sub("(?<!<)/", "<wbr>/", shown))
    return Markup("<code>{}</code>").format(shown)


def editable(name: str) -> str:
    """A field can mark nothing, so a resource with invisible characters is percent-encoded."""
    return name if visible(name) == name else encode_path(name)


def indented(canonical: str) -> str:
    if len(canonical) > _LONGEST_INDENTED:
        return canonical
    return json.dumps(json.loads(canonical), indent=2, ensure_ascii=False)


def duration(seconds: int) -> str:
    """A number stays on the line of its unit."""
    return re.sub(r"(?<=\d) ", "\N{NO-BREAK SPACE}", wording.duration(seconds))


def roughly(ms: int) -> str:
    """How long ago, in its largest unit. `clock.js` keeps it up to date in the same form."""
    return f"{duration(ms // 1000).partition(' ')[0]} ago" if ms >= 60_000 else "just now"


def countdown(ms: int) -> str:
    minutes, seconds = divmod(-(-max(ms, 0) // 1000), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        *(foreign, resource, editable, indented, visible, is_glob, encode_path),
        *(duration, roughly, countdown, utc, rfc3339, counted),
    )
}

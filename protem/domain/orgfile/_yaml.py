"""YAML as mappings, lists and text, with the line of each.

It is built from the parser's events, because the usual loader guesses types (`no`, `010`), lets a
repeated key win, and has no limit on nesting or aliases.
"""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import yaml

from protem.domain.errors import Invalid
from protem.domain.orgfile._problems import Path, refusal, shown
from protem.domain.orgfile._syntax import syntax_error
from protem.domain.text import person_name

MAX_BYTES = 16 * 1024 * 1024
MAX_VALUES = 1_000_000
MAX_DEPTH = 16

_NOTHING = frozenset({"", "~", "null"})
_CURLY_QUOTES = tuple("\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb")
# YAML ends a line at these and editors do not, so they could hide a setting in a comment.
_HIDDEN_BREAK = re.compile(b"\xc2\x85|\xe2\x80[\xa8\xa9]")
_MERGE = "<<"


class Mapping(dict[str, Any]):
    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class Sequence(list[Any]):
    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: list[int] = []


@dataclass(slots=True)
class _Open:
    """A collection whose end has not been read."""

    value: Mapping | Sequence
    line: int
    anchor: str | None
    values_before: int
    characters_before: int
    key: str | None = None


def _stop(line: int, text: str) -> Invalid:
    return refusal([(line, text)])


class _Builder:
    def __init__(self) -> None:
        self.documents = Sequence()
        self.open = [_Open(self.documents, 1, None, 0, 0)]
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.values = 0
        self.characters = 0

    def take(self, event: Any) -> None:
        kind = type(event)
        line = event.start_mark.line + 1
        if kind is yaml.ScalarEvent:
            self._scalar(event, line)
        elif kind is yaml.MappingStartEvent:
            self._begin(Mapping(), event, line)
        elif kind is yaml.SequenceStartEvent:
            self._begin(Sequence(), event, line)
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            self._end()
        elif kind is yaml.AliasEvent:
            self._alias(event.anchor, line)
        elif kind is yaml.DocumentStartEvent and self.documents:
            raise _stop(line, "a second YAML document starts here; remove the --- and keep one")

    def _scalar(self, event: Any, line: int) -> None:
        _refuse_tag(event, line)
        text = unicodedata.normalize("NFC", event.value)
        plain = not event.style and not event.tag
        if plain and text.startswith(_CURLY_QUOTES):
            raise _stop(line, 'YAML does not read curly quotes as quotes; use straight ones (")')
        parent = self.open[-1]
        is_key = parent.key is None and isinstance(parent.value, Mapping)
        value = None if plain and text in _NOTHING and not is_key else text
        self._count(1, len(text), line)
        if event.anchor:
            self._remember(event.anchor, (value, 1, len(text)), line)
        self._place(value, line)

    def _begin(self, value: Mapping | Sequence, event: Any, line: int) -> None:
        _refuse_tag(event, line)
        if len(self.open) > MAX_DEPTH:
            raise _stop(line, f"this is nested more than {MAX_DEPTH} levels deep; flatten it")
        self.open.append(_Open(value, line, event.anchor, self.values, self.characters))
        self._count(1, 0, line)

    def _end(self) -> None:
        done = self.open.pop()
        if isinstance(done.value, Mapping) and _MERGE in done.value:
            _merge(done.value)
        if done.anchor:
            size = self.values - done.values_before, self.characters - done.characters_before
            self._remember(done.anchor, (done.value, *size), done.line)
        self._place(done.value, done.line)

    def _alias(self, anchor: str, line: int) -> None:
        if anchor not in self.anchors:
            raise _stop(
                line,
                "this alias (*) names no anchor (&) that ends above it; "
                "define the anchor first, or quote the text",
            )
        value, values, characters = self.anchors[anchor]
        self._count(values, characters, line)
        self._place(value, line)

    def _remember(self, anchor: str, sized: tuple[Any, int, int], line: int) -> None:
        if anchor in self.anchors:
            raise _stop(line, f"the anchor {shown(anchor)} is defined twice; rename one")
        self.anchors[anchor] = sized

    def _count(self, values: int, characters: int, line: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > MAX_VALUES or self.characters > MAX_BYTES:
            raise _stop(
                line,
                f"with its aliases written out, the file is past {MAX_VALUES:,} values or "
                f"{MAX_BYTES >> 20} MiB; use roles for what people have in common",
            )

    def _place(self, value: Any, line: int) -> None:
        parent = self.open[-1]
        into = parent.value
        if isinstance(into, Sequence):
            into.append(value)
            into.lines.append(line)
        elif parent.key is not None:
            into[parent.key] = value
            parent.key = None
        elif not isinstance(value, str):
            raise _stop(line, "a key must be text; quote it if it starts with [ or {")
        elif value in into:
            first = into.lines[value]
            raise _stop(line, f"{shown(value)} is repeated from line {first}; keep one of them")
        else:
            parent.key = value
            into.lines[value] = line


def _refuse_tag(event: Any, line: int) -> None:
    if event.tag and event.tag != "tag:yaml.org,2002:str":
        raise _stop(line, "YAML tags (!) are not supported; remove the tag, or quote the text")


def _merge(into: Mapping) -> None:
    merged, line = into.pop(_MERGE), into.lines.pop(_MERGE)
    for source in merged if isinstance(merged, Sequence) else [merged]:
        if not isinstance(source, Mapping):
            raise _stop(line, "<< merges mappings only; give it the alias of one")
        for key, value in source.items():
            into.setdefault(key, value)
            into.lines.setdefault(key, source.lines[key])


def read(data: bytes) -> Mapping:
    """The file's one document. A value is a Mapping, a Sequence, text, or None if left empty."""
    if len(data) > MAX_BYTES:
        raise _stop(1, f"the file is larger than {MAX_BYTES >> 20} MiB; shorten it")
    if hidden := _HIDDEN_BREAK.search(data):
        line = data.count(b"\n", 0, hidden.start()) + 1
        raise _stop(line, "there is an invisible line break (U+0085, U+2028 or U+2029); delete it")
    builder = _Builder()
    try:
        for event in yaml.parse(data, Loader=yaml.CBaseLoader):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        raise syntax_error(error, data) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        cause = f"this is not plain UTF-8 text ({error.reason})"
        raise _stop(line, f"{cause}; save the file as UTF-8, with no control characters") from None
    document = builder.documents[0] if builder.documents else None
    if not isinstance(document, Mapping):
        cause = "is empty" if document is None else "is not a mapping of keys to values"
        raise _stop(1, f"the file {cause}; start it with 'version: 1', then 'people:'")
    return document


def line_of(document: Mapping, path: Path) -> int:
    """The line of the last step of `path` that is in the file. A name may be spelled as kept."""
    node: Any = document
    line = min(document.lines.values(), default=1)
    for step in path:
        place = _place_of(step, node)
        if place is None:
            break
        line, node = node.lines[place], node[place]
    return line


def _place_of(step: str | int, node: Any) -> str | int | None:
    if isinstance(step, int):
        return step if isinstance(node, Sequence) else None
    if not isinstance(node, Mapping | Sequence):
        return None
    places = {name: name for name in node} if isinstance(node, Mapping) else dict(enumerate(node))
    if step in places:
        return step
    wanted = person_name(step)
    return next(
        (
            at
            for at, name in places.items()
            if isinstance(name, str) and person_name(name) == wanted
        ),
        None,
    )

"""Keeping an upstream's secret out of what it answers, as when an error quotes the request."""

import html
import json
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any
from urllib.parse import quote, quote_plus

# Whether a piece is held back depends on only this much of the secret. Otherwise an agent that can
# have its own text streamed back could guess the secret a character at a time.
_TELLTALE = 4


def _spellings(secret: str) -> set[str]:
    """As it is, and as URLs, JSON and HTML write it."""
    in_json = json.dumps(secret)[1:-1]
    in_urls = {quote(secret), quote(secret, safe=""), quote_plus(secret)}
    return {secret, *in_urls, in_json, in_json.replace("/", "\\/"), html.escape(secret)}


class Mask:
    """Writes `*` over each character of the secret, so that a length that was declared holds."""

    def __init__(self, secret: str | None) -> None:
        self._texts = sorted(_spellings(secret), key=len, reverse=True) if secret else []
        self._forms = [text.encode() for text in self._texts]

    def is_in(self, header: bytes) -> bool:
        """In any letter case, since names and hosts are often given another."""
        return any(form.lower() in header.lower() for form in self._forms)

    def text(self, text: str) -> str:
        for form in self._texts:
            text = text.replace(form, "*" * len(form))
        return text

    def json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(name): self.json(member) for name, member in value.items()}
        if isinstance(value, list):
            return [self.json(member) for member in value]
        return self.text(value) if isinstance(value, str) else value

    async def stream(self, pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        """The end of a piece waits for the next only if the secret may begin in it."""
        held = b""
        async for piece in pieces:
            data = held + piece
            for form in self._forms:
                data = data.replace(form, b"*" * len(form))
            end = min((_may_begin(data, form) for form in self._forms), default=len(data))
            held = data[end:]
            if end:
                yield data[:end]
        if held:
            yield held


def _may_begin(data: bytes, form: bytes) -> int:
    """Where `form` could begin and run past the end of `data`. Its length, if nowhere."""
    start = max(len(data) - len(form) + 1, 0)
    # A secret is one line, so an event that has ended never waits.
    start = max(start, data.rfind(b"\n", start) + 1)
    while (start := data.find(form[:1], start)) >= 0:
        if form.startswith(data[start : start + _TELLTALE]):
            return start
        start += 1
    return len(data)

"""The ledger and evidence, for auditors' own programs. The two `verify_` functions work offline."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx2
from pydantic import RootModel

from protem.credentials.evidence import verify_evidence
from protem.credentials.ledger import verify_exports
from protem.domain import exports
from protem.domain.errors import Unavailable
from protem.domain.messages.audit import (
    AuditExport,
    AuditPage,
    AuditSearch,
    ExportFormat,
    SignedCheckpoint,
)
from protem.sdk._operations import _path
from protem.sdk._wire import checked
from protem.sdk.client import Client
from protem.sdk.errors import unexpected

__all__ = ["Audit", "Export", "verify_evidence", "verify_exports"]


@dataclass(frozen=True, slots=True)
class Export:
    last_seq: int
    """Where the ledger ended when the export began."""
    lines: Iterator[bytes]
    """Each with its line ending. If the export breaks off, `Unavailable` is raised."""


class Audit:
    """Filters are named like the API's, in snake case: `task`, `person`, `delegation_id`."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def search(self, **filters: Any) -> AuditPage:
        wanted = checked(AuditSearch, **filters)
        return self._client.call("GET", "/v1/audit", answer=AuditPage, params=wanted)

    def checkpoint(self) -> SignedCheckpoint:
        return self._client.call("GET", "/v1/audit/checkpoint", answer=SignedCheckpoint)

    def did_document(self) -> dict[str, Any]:
        answer = RootModel[dict[str, Any]]
        return self._client.call("GET", "/.well-known/did.json", answer=answer).root

    def evidence(self, id: str) -> bytes:
        """The signed file, to be saved or given to `verify_evidence`."""
        with self._client.stream("GET", _path(id, "/evidence")) as response:
            return response.read()

    @contextmanager
    def export(self, format: ExportFormat = "jsonl", **filters: Any) -> Iterator[Export]:
        wanted = checked(AuditExport, format=format, **filters)
        with self._client.stream("GET", "/v1/audit/export", params=wanted) as response:
            last_seq = response.headers.get("x-protem-audit-seq", "")
            if not last_seq.isdecimal():
                raise unexpected(response)
            yield Export(int(last_seq), _lines(response, format))


def _lines(response: httpx2.Response, format: ExportFormat) -> Iterator[bytes]:
    # Not `iter_lines`, which also splits at the line separators that a record's text may hold.
    last = b""
    for chunk in response.iter_bytes():
        *whole, last = io.BytesIO(last + chunk).readlines()
        yield from whole
    if not exports.is_last_line(format, last):
        raise Unavailable("export_incomplete", "The export broke off before its end. Run it again.")
    yield last

"""The lines of an export. Its last line says that it is the last, so a cut one can be told."""

import base64
import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, Literal

import msgspec

from protem.domain.chain import UNREADABLE, Stored, read
from protem.domain.messages.audit import ExportFormat
from protem.domain.text import visible

_LONGEST_LINE = 16 * 2**20
_RECORD = re.compile(rb'\{"seq":([0-9]{1,19}),"hash":"([0-9a-f]{64})","record":(.*)\}\r?\n')
_PLACE = re.compile(rb'(?:\{"seq":|")([0-9]{1,19})')
_HASH = re.compile(rb"[0-9a-f]{64}")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_COLUMNS = (
    *("seq", "at", "event", "by", "actor", "subject", "task", "action", "resource", "allow"),
    *("reason", "delegationId", "via", "spent", "detail", "prevHash", "hash"),
)
_LAST_LINE = {
    "jsonl": re.compile(rb'\{"end":true,"records":[0-9]+\}(\r?\n)?'),
    "csv": re.compile(rb'"","","end_of_export",.*,"",""\r\n'),
}


class Header(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """The first line of JSON Lines. Only what is signed in it is trusted."""

    export: Literal["protem-ledger"]
    version: Literal[1]
    first_seq: int
    last_seq: int
    filter: dict[str, Any] | None
    seal: str | None
    """Signed. It stands for the archived records before `first_seq`."""
    checkpoint: str | None
    """Signed. It says where the records end. A filtered export has none."""


def lines_of(file: BinaryIO) -> Iterator[bytes]:
    """A line far longer than any record comes in pieces, so that memory stays flat."""
    return iter(lambda: file.readline(_LONGEST_LINE), b"")


def watched(lines: Iterable[bytes], tell: Callable[[int], object]) -> Iterator[bytes]:
    """The same lines, of either format. Now and then `tell` is given their place."""
    for count, line in enumerate(lines):
        if count % 1024 == 1 and (place := _PLACE.match(line)):
            tell(int(place[1]))
        yield line


def read_header(line: bytes) -> Header | None:
    try:
        return msgspec.json.decode(line.removeprefix(codecs.BOM_UTF8), type=Header)
    except UNREADABLE:
        return None


def read_record(line: bytes) -> Stored | None:
    match = _RECORD.fullmatch(line)
    return (int(match[1]), match[3], match[2]) if match else None


def is_last_line(format: ExportFormat, line: bytes) -> bool:
    return _LAST_LINE[format].fullmatch(line) is not None


class JsonLines:
    media_type = "application/jsonl"

    def first(self, header: Header) -> bytes:
        return msgspec.json.encode(header) + b"\n"

    def records(self, rows: Iterable[Stored]) -> bytes:
        return b"".join(
            b'{"seq":%d,"hash":"%b","record":%b}\n' % (seq, hash, stored)
            if _HASH.fullmatch(hash) and b"\n" not in stored and read(stored)
            # Damage must not be able to break out of its line.
            else b'{"seq":%d,"damaged":"%b"}\n' % (seq, base64.b64encode(stored))
            for seq, stored, hash in rows
        )

    def last(self, header: Header, count: int) -> bytes:
        return b'{"end":true,"records":%d}\n' % count


class Csv:
    media_type = "text/csv; charset=utf-8"

    def first(self, header: Header) -> bytes:
        return _csv([_COLUMNS])

    def records(self, rows: Iterable[Stored]) -> bytes:
        return _csv(_cells(*row) for row in rows)

    def last(self, header: Header, count: int) -> bytes:
        detail = {
            "records": count,
            "filter": header.filter,
            "archivedThroughSeq": header.first_seq - 1 or None,
        }
        row = {"event": "end_of_export", "detail": detail}
        return _csv([[_cell(row.get(name)) for name in _COLUMNS]])


WRITERS: dict[ExportFormat, JsonLines | Csv] = {"jsonl": JsonLines(), "csv": Csv()}


def _cells(seq: int, stored: bytes, hash: bytes) -> list[str]:
    record = read(stored)
    row = msgspec.to_builtins(record) if record else {"event": "damaged"}
    row["seq"], row["hash"] = seq, hash.decode(errors="replace")
    return [_cell(row[name]) if name in row else "" for name in _COLUMNS]


def _cell(value: object) -> str:
    """Text that a spreadsheet shows, and cannot run."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if not (text.isascii() and text.isprintable()):
        text = visible(text)
    return f"'{text}" if _FORMULA.match(text) else text


def _csv(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode()

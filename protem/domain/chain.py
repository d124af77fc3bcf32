"""Verifying the ledger, one record at a time and in constant memory."""

from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Literal

import msgspec

from protem.domain.errors import Conflict, Invalid
from protem.domain.record import GENESIS, VERSION, Record

Stored = tuple[int, bytes, bytes]
"""A row of the ledger as it is found, sound or not: place, record and hash."""

UNREADABLE = (ValueError, RecursionError)

_decode = msgspec.json.Decoder(Record).decode
_Time = Annotated[datetime, msgspec.Meta(tz=True)]


def read(stored: bytes) -> Record | None:
    """The record, or None if it is damaged."""
    try:
        record = _decode(stored)
        msgspec.convert(record.at, _Time)
    except UNREADABLE:
        return None
    return record if record.v == VERSION else None


class Checkpoint(msgspec.Struct, frozen=True):
    """The ledger had `size` records, and the last of them had the hash `head`."""

    version: Literal[1]
    size: int
    head: str
    at: str
    marks: list[tuple[int, str]]
    """How the hashes of some earlier records begin. They only say where a rewrite started."""


class Broken(Conflict):
    """The ledger does not verify. `seq` is the first record that cannot be trusted."""

    def __init__(self, code: str, seq: int, message: str) -> None:
        super().__init__(code, message)
        self.seq = seq


class _Expected:
    """A checkpoint that the chain has yet to reach, and how far the two are known to agree."""

    def __init__(self, checkpoint: Checkpoint, name: str, agreed: int) -> None:
        self.size, self.name, self.agreed = checkpoint.size, name, agreed
        self.hashes = dict(checkpoint.marks) | {checkpoint.size: checkpoint.head}

    def compare(self, seq: int, hash: str) -> None:
        if seq not in self.hashes:
            return
        if not hash.startswith(self.hashes[seq]):
            first = min(self.agreed + 1, seq)
            place = f"record {seq}" if first == seq else f"one of the records {first} to {seq}"
            raise Broken("rewritten", first, f"The chain departs from {self.name} at {place}.")
        self.agreed = seq


class Chain:
    """Takes records in order, and raises `Broken` at the first fault."""

    def __init__(self, after: Checkpoint | None = None) -> None:
        """`after` is the seal of an archive that the records follow."""
        self.start = self.size = after.size if after else 0
        self.head = after.head if after else GENESIS
        self._at = ""
        self._expected: list[_Expected] = []
        self._places: set[int] = set()

    def expect(self, checkpoint: Checkpoint, name: str) -> None:
        """Require that the chain passes through `checkpoint`."""
        if checkpoint.size < self.size:
            raise Invalid(
                "checkpoint_archived",
                f"The checkpoint ends at record {checkpoint.size}, and records up to {self.size} "
                "are archived. Verify with the archived segments too: "
                "`protem audit verify SEGMENT... --live --checkpoint FILE`.",
            )
        expected = _Expected(checkpoint, name, self.size)
        expected.compare(self.size, self.head)
        self._expected = [*(e for e in self._expected if e.size > self.size), expected]
        self._places = {seq for e in self._expected for seq in e.hashes}

    def extend(self, rows: Iterable[Stored]) -> None:
        """Verify the next records.

        1. Each is in the next place.
        2. Its bytes have the hash that is stored with them.
        3. It can be read, and names that place as its own.
        4. It names the hash of the record before it.
        5. It is not older than that record.
        6. Each checkpoint that knows its place agrees.
        """
        for seq, stored, stored_hash in rows:
            due = self.size + 1
            # (1)
            if seq != due:
                raise Broken(
                    "missing", due, f"Record {due} is missing or out of order: {seq} comes next."
                )
            # (2)
            hash = sha256(stored).hexdigest()
            if hash.encode() != stored_hash:
                raise Broken("changed", seq, f"Record {seq} was changed: its hash does not fit it.")
            # (3)
            record = read(stored)
            if record is None:
                raise Broken("damaged", seq, f"Record {seq} cannot be read.")
            if record.seq != seq:
                raise Broken("reordered", seq, f"Record {record.seq} is in the place of {seq}.")
            # (4)
            if record.prev_hash != self.head:
                raise Broken(
                    "unlinked",
                    max(self.size, self.start + 1),
                    f"Record {seq} does not follow from what is before it: one was replaced.",
                )
            # (5)
            if record.at < self._at:
                raise Broken("backdated", seq, f"Record {seq} is older than the one before it.")
            # (6)
            if seq in self._places:
                for expected in self._expected:
                    expected.compare(seq, hash)
            self.size, self.head, self._at = seq, hash, record.at

    def end_at(self, head: Checkpoint) -> None:
        """Require that the records so far are all that `head` counts, and no more."""
        self._reach(head.size, "the ledger's head")
        if self.size > head.size:
            raise Broken(
                "past_head",
                head.size + 1,
                f"The ledger's head counts {head.size} records, yet they go on to {self.size}.",
            )

    def finish(self) -> None:
        """Require that every checkpoint has been reached."""
        for expected in self._expected:
            self._reach(expected.size, expected.name)

    def _reach(self, size: int, name: str) -> None:
        if self.size < size:
            raise Broken(
                "cut",
                self.size + 1,
                f"The records end at {self.size}, but {name} counts {size}. The rest are missing.",
            )

    def summary(self) -> str:
        archived = f" Records up to {self.start} are archived, under a valid seal."
        return f"Records {self.start + 1} to {self.size} form one unbroken chain." + (
            archived if self.start else ""
        )

"""The search index of one block of the ledger: for each term, the records that have it.

A set of records is an integer with a bit for each, the block's first record leftmost.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from hashlib import blake2b

from protem.domain.chain import read
from protem.domain.search import SEARCHED, Term, fields_of, gist, term
from protem.domain.text import to_ms

SIZE = 16_384
MINUTE = 60_000

Minutes = list[tuple[int, int]]
"""Each minute in which a block has records, with the offset of the first of them."""

_BITMAP_BYTES = SIZE // 8
_ONE = ord("1")


def key_of(term: Term) -> int:
    digest = blake2b(f"{term[0]}={term[1]}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _bits(offsets: Iterable[int]) -> int:
    digits = bytearray(b"0") * SIZE
    for offset in offsets:
        digits[offset] = _ONE
    return int(digits, 2)


def _pack(offsets: Sequence[int]) -> bytes:
    """Two bytes for each record, or a bitmap where that is no longer."""
    if 2 * len(offsets) < _BITMAP_BYTES:
        return struct.pack(f">{len(offsets)}H", *offsets)
    return _bits(offsets).to_bytes(_BITMAP_BYTES)


def union(packed: Iterable[bytes]) -> int:
    bits, listed = 0, bytearray()
    for some in packed:
        if len(some) == _BITMAP_BYTES:
            bits |= int.from_bytes(some)
        else:
            listed += some
    return bits | _bits(struct.unpack(f">{len(listed) // 2}H", listed)) if listed else bits


def span(block: int, low: int, high: int) -> int:
    """The records of `block` from place `low` to place `high`."""
    first, last = max(low - block * SIZE, 0), min(high - block * SIZE, SIZE - 1)
    return ((1 << (last - first + 1)) - 1) << (SIZE - 1 - last) if first <= last else 0


def places(block: int, bits: int) -> Iterator[int]:
    digits, offset = f"{bits:0{SIZE}b}", -1
    while (offset := digits.find("1", offset + 1)) >= 0:
        yield block * SIZE + offset


def _minute(stored: bytes) -> int | None:
    record = read(stored)
    return to_ms(datetime.fromisoformat(record.at)) // MINUTE if record else None


class Builder:
    """Indexes one block, from its records in order."""

    def __init__(self) -> None:
        self.minutes: Minutes = []
        self._alike: defaultdict[bytes, list[int]] = defaultdict(list)

    def add(self, rows: Sequence[tuple[int, bytes]]) -> None:
        alike = self._alike
        for seq, stored in rows:
            alike[gist(stored)].append(seq % SIZE)
        self._note_minutes(rows)

    def _note_minutes(self, rows: Sequence[tuple[int, bytes]]) -> None:
        # Time never goes back, so a run that ends in a known minute holds no new one.
        known = self.minutes[-1][0] if self.minutes else -1
        minute = _minute(rows[-1][1])
        if minute is not None and minute <= known:
            return
        if len(rows) > 1:
            self._note_minutes(rows[: len(rows) // 2])
            self._note_minutes(rows[len(rows) // 2 :])
        elif minute is not None:
            self.minutes.append((minute, rows[0][0] % SIZE))

    def terms(self, fields: Iterable[str] = SEARCHED) -> Iterator[tuple[int, bytes]]:
        """Each term's key, and its records packed."""
        alike = [(fields_of(shared), offsets) for shared, offsets in self._alike.items()]
        for field in fields:
            by_term: defaultdict[Term, list[int]] = defaultdict(list)
            for values, offsets in alike:
                if (value := getattr(values, field)) is not None:
                    by_term[term(field, value)] += offsets
            for found, offsets in by_term.items():
                yield key_of(found), _pack(offsets)

"""The W3C Bitstring Status List: one bit for each credential, set once it is revoked."""

import gzip
import io
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import msgspec
from joserfc.util import urlsafe_b64decode, urlsafe_b64encode

from protem.credentials.errors import CredentialError
from protem.credentials.issuer import Issuer
from protem.credentials.vc import Claims, sign_vc, verify_vc
from protem.domain.text import to_ms

LIST_SIZE = 131_072
# When a reader should fetch the list again, and when every reader must stop trusting it.
LIST_TTL = 10_000
LIST_VALIDITY = 300_000

_KIND = "BitstringStatusListCredential"
_LIST_BYTES = LIST_SIZE // 8
_ListUrl = Annotated[str, msgspec.Meta(pattern=r"/status/[0-9]{1,15}\Z")]


class StatusBits:
    """The bits of one list. Index 0 is the left-most bit of the first byte."""

    def __init__(self) -> None:
        self._bytes = bytearray(_LIST_BYTES)

    def set(self, index: int) -> None:
        byte, mask = _locate(index)
        self._bytes[byte] |= mask

    def get(self, index: int) -> bool:
        byte, mask = _locate(index)
        return bool(self._bytes[byte] & mask)

    def encode(self) -> str:
        return "u" + urlsafe_b64encode(gzip.compress(self._bytes, 6, mtime=0)).decode()

    @classmethod
    def decode(cls, encoded: str) -> Self:
        try:
            with gzip.open(io.BytesIO(urlsafe_b64decode(encoded[1:].encode()))) as stream:
                # One byte past a list's size shows a gzip bomb without unpacking it.
                content = stream.read(_LIST_BYTES + 1)
        except (ValueError, OSError, EOFError, zlib.error):
            content = b""
        if not encoded.startswith("u") or len(content) != _LIST_BYTES:
            raise CredentialError(
                "malformed_status_list",
                f"The status list does not unpack to {LIST_SIZE:,} bits. Fetch it again.",
            )
        bits = cls()
        bits._bytes[:] = content
        return bits


def _locate(index: int) -> tuple[int, int]:
    if not 0 <= index < LIST_SIZE:
        raise IndexError(f"{index} is outside a status list; the index is slot % LIST_SIZE")
    return index // 8, 0x80 >> index % 8


class StatusEntry(msgspec.Struct, rename="camel"):
    """A credential's `credentialStatus`: where its bit is."""

    type: Literal["BitstringStatusListEntry"]
    status_purpose: Literal["revocation"]
    status_list_index: Annotated[str, msgspec.Meta(pattern=r"\A[0-9]{1,6}\Z")]
    status_list_credential: _ListUrl

    def __post_init__(self) -> None:
        if int(self.status_list_index) >= LIST_SIZE:
            raise ValueError("statusListIndex is past the end of the list")

    @classmethod
    def for_slot(cls, issuer: Issuer, slot: int) -> Self:
        list_number, index = divmod(slot, LIST_SIZE)
        url = status_list_url(issuer, list_number)
        return cls("BitstringStatusListEntry", "revocation", str(index), url)

    @property
    def slot(self) -> int:
        return _number_of(self.status_list_credential) * LIST_SIZE + int(self.status_list_index)


class _Subject(msgspec.Struct, rename="camel"):
    id: str
    type: Literal["BitstringStatusList"]
    status_purpose: Literal["revocation"]
    encoded_list: str
    ttl: int


class _ListClaims(Claims):
    id: _ListUrl
    credential_subject: _Subject


@dataclass(frozen=True, slots=True)
class VerifiedStatusList:
    """What the issuer said at `signed_at`. Whether that is recent enough is the reader's choice."""

    list_number: int
    bits: StatusBits
    signed_at: int
    valid_until: int


def status_list_url(issuer: Issuer, list_number: int) -> str:
    return f"{issuer.public_url}/status/{list_number}"


def _number_of(list_url: str) -> int:
    return int(list_url.rpartition("/")[2])


def sign_status_list(issuer: Issuer, list_number: int, bits: StatusBits, now: int) -> str:
    """The list as a bare `vc+jwt`. `now` is a time at which `bits` held every revocation."""
    url = status_list_url(issuer, list_number)
    subject = _Subject(f"{url}#list", "BitstringStatusList", "revocation", bits.encode(), LIST_TTL)
    claims = {"id": url, "credentialSubject": msgspec.to_builtins(subject)}
    return sign_vc(issuer, _KIND, now, now + LIST_VALIDITY, claims)


def verify_status_list(token: str, did_document: Mapping[str, Any]) -> VerifiedStatusList:
    claims = verify_vc(token, _KIND, _ListClaims, did_document)
    return VerifiedStatusList(
        list_number=_number_of(claims.id),
        bits=StatusBits.decode(claims.credential_subject.encoded_list),
        signed_at=to_ms(claims.valid_from),
        valid_until=to_ms(claims.valid_until),
    )

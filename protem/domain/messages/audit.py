"""Searching and verifying the ledger, and a delegation's evidence."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from msgspec.structs import asdict
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from protem.domain.chain import Broken, Chain, Stored, read
from protem.domain.messages import Body, Message, Page
from protem.domain.messages.delegations import DelegationView
from protem.domain.record import Event

ExportFormat = Literal["jsonl", "csv"]

# Not `Name`: a record holds whatever a refused caller sent, and that must be found too.
_Text = Annotated[str, StringConstraints(min_length=1, max_length=16_384)]


def _not_a_number(value: object) -> object:
    # Pydantic would read 2027 or 20270102 as seconds since 1970.
    if isinstance(value, str) and not re.match(r"\d{4}-", value):
        raise ValueError("must be like 2027-01-02 or 2027-01-02T15:04:05Z")
    return value


_Moment = Annotated[
    datetime,
    BeforeValidator(_not_a_number),
    AfterValidator(lambda moment: moment if moment.tzinfo else moment.replace(tzinfo=UTC)),
]


class AuditFilter(Body):
    """A record must fit every filter that is given."""

    seq: int | None = Field(default=None, ge=1, le=2**62)
    event: Event | None = None
    by: _Text | None = None
    actor: _Text | None = None
    subject: _Text | None = None
    person: _Text | None = Field(default=None, description="Did it, or it was done for them.")
    task: _Text | None = None
    action: _Text | None = Field(default=None, description="Its name, or an alias.")
    resource: _Text | None = None
    allow: bool | None = None
    reason: _Text | None = None
    delegation_id: _Text | None = None
    via: _Text | None = None
    spent: bool | None = None
    since: _Moment | None = Field(default=None, description="At or after. UTC if it has no zone.")
    until: _Moment | None = Field(default=None, description="Before. UTC if it has no zone.")

    def given(self) -> dict[str, Any]:
        """The filters that are set, as they are named on the wire."""
        names = set(AuditFilter.model_fields)
        return self.model_dump(mode="json", by_alias=True, exclude_none=True, include=names)


class AuditSearch(AuditFilter):
    limit: int = Field(default=50, ge=1, le=1000)
    cursor: int | None = Field(default=None, ge=0, le=2**62, description="`next` of a page.")


class AuditExport(AuditFilter):
    format: ExportFormat = "jsonl"


class ArchiveRequest(Body):
    before: _Moment | None = None
    through: int | None = None

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.before is None) == (self.through is None):
            raise ValueError("give either --before or --through")
        return self


class AuditRecord(Message):
    """A record of the ledger. A field that does not apply is null."""

    seq: int
    at: datetime | None = None
    event: str = Field(description="`damaged` if what is stored cannot be read.")
    by: str | None = Field(default=None, description="Who did it, where that is not the actor.")
    actor: str | None = None
    subject: str | None = None
    task: str | None = None
    action: str | None = None
    resource: str | None = None
    allow: bool | None = Field(default=None, description="Set on a `decision` only.")
    reason: str | None = Field(default=None, description="A code. People's words are in `detail`.")
    delegation_id: str | None = None
    via: str | None = Field(default=None, description="Where the call was decided.")
    spent: bool = Field(default=False, description="Whether it counted as a use of the grant.")
    detail: dict[str, Any] | None = None
    prev_hash: str | None = None
    hash: str

    @classmethod
    def of(cls, row: Stored) -> Self:
        seq, stored, hash = row
        record = read(stored)
        fields = asdict(record) if record else {"event": "damaged"}
        return cls.model_validate(fields | {"seq": seq, "hash": hash.decode(errors="replace")})


class AuditPage(Page[AuditRecord]):
    sees_all: bool = Field(default=False, description="Whether the caller may see every record.")
    archived_through_seq: int | None = Field(
        default=None, description="Records up to this one are archived, and were not searched."
    )


class Bucket(Message):
    """The decisions from `start` until the next bucket's."""

    start: datetime
    allowed: int
    denied: int


class SignedCheckpoint(Message):
    """Keep it where those who run Protem cannot change it."""

    size: int
    head: str
    at: datetime
    checkpoint: str = Field(description="The signed form, and the only part that is trusted.")


class SavedCheckpoint(Message):
    checkpoint: str = Field(description="As `/v1/audit/checkpoint` gave it.")


class Verification(Message):
    ok: bool
    broken_at_seq: int | None = Field(description="The first record that cannot be trusted.")
    problem: str | None = Field(description="A stable code.")
    message: str
    verified_through_seq: int
    archived_through_seq: int | None = Field(
        description="Records up to this one were not read. A signed seal stands for them."
    )

    @classmethod
    def of(cls, chain: Chain, broken: Broken | None = None) -> Self:
        return cls(
            ok=broken is None,
            broken_at_seq=broken.seq if broken else None,
            problem=broken.code if broken else None,
            message=broken.message if broken else chain.summary(),
            verified_through_seq=broken.seq - 1 if broken else chain.size,
            archived_through_seq=chain.start or None,
        )


class HeldRequestEvidence(Message):
    method: str
    path: str
    query: str
    headers: list[tuple[str, str]]
    body: str | None = Field(description="Null if it is not UTF-8.")
    body_base64: str | None = Field(description="Null if it is UTF-8.")


class CredentialEvidence(Message):
    """All that the credential says, in a form that nobody can present."""

    claims: dict[str, Any]
    sha256: str = Field(description="Of the `vc+jwt` that its holder was given.")


class EvidenceLimits(Message):
    """What the file leaves out."""

    uses_cut_at: int | None = Field(description="Only this many uses, the first, are listed.")
    others_cut_at: int | None = Field(description="The same for `others`.")
    archived_through_seq: int | None = Field(description="Records up to this one are archived.")


class Evidence(Message):
    """One delegation's signed history. Each list is oldest first."""

    version: Literal[1] = 1
    issuer: str
    at: datetime
    ledger_size: int = Field(description="How many records the ledger had when this was signed.")
    delegation: DelegationView
    held_request: HeldRequestEvidence | None
    credential: CredentialEvidence | None
    history: list[AuditRecord] = Field(description="Its request, votes, approval and end.")
    uses: list[AuditRecord]
    others: list[AuditRecord] = Field(description="Refused calls and votes, checks and answers.")
    limits: EvidenceLimits
    signature: str = Field(default="", description="A JWS over a digest of each other part.")

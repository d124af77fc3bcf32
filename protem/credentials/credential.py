"""The credential: a delegation's signed form, a W3C VC 2.0 `CapabilityCredential`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from protem.credentials.dids import public_jwk_of
from protem.credentials.errors import CredentialError
from protem.credentials.issuer import Issuer
from protem.credentials.status_list import LIST_SIZE, StatusEntry, verify_status_list
from protem.credentials.vc import CLOCK_SKEW, CONTEXT, Claims, sign_vc, verify_vc
from protem.domain.text import rfc3339, to_ms

DEFAULT_MAX_LIST_AGE = 60_000

_KIND = "CapabilityCredential"
_UNDEFINED_TERMS = "https://www.w3.org/ns/credentials/undefined-terms/v2"


@dataclass(frozen=True, slots=True)
class Capability:
    """The terms that were approved. `holder_did` is None for an agent that has only a token."""

    jti: str
    delegation_id: str
    holder_did: str | None
    actor: str
    subject: str
    task: str
    action: str
    resource: str
    args_digest: str | None
    max_uses: int | None
    approvers: tuple[str, ...]
    not_before: int
    not_after: int
    status_slot: int


@dataclass(frozen=True, slots=True)
class GenuineCredential:
    """The issuer minted it. It may have ended long ago."""

    capability: Capability
    issuer: str
    status_list_url: str


@dataclass(frozen=True, slots=True)
class VerifiedCredential(GenuineCredential):
    """Genuine and within its time. That says nothing of revocation, or of who presented it."""


@dataclass(frozen=True, slots=True)
class OfflineVerification:
    """Not revoked as of `list_age` milliseconds ago. A revoke since then is not seen."""

    credential: VerifiedCredential
    list_age: int


# An unknown term could be a restriction, so it is refused rather than ignored.
class _Subject(
    msgspec.Struct, rename="camel", kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    id: str | None = None
    delegation_id: str
    actor: str
    on_behalf_of: str
    task: str
    action: str
    resource: str
    args_digest: str | None = None
    max_uses: int | None = None
    approvers: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class _CapabilityClaims(Claims):
    version: Literal[1]
    jti: str
    credential_subject: _Subject
    credential_status: StatusEntry
    cnf: dict[str, Any] | None = None


def _confirmation(holder_did: str | None) -> dict[str, Any] | None:
    return None if holder_did is None else {"jwk": public_jwk_of(holder_did)}


def mint(issuer: Issuer, capability: Capability) -> str:
    """Sign `capability`. The same issuer and terms always give the same token."""
    subject = _Subject(
        id=capability.holder_did,
        delegation_id=capability.delegation_id,
        actor=capability.actor,
        on_behalf_of=capability.subject,
        task=capability.task,
        action=capability.action,
        resource=capability.resource,
        args_digest=capability.args_digest,
        max_uses=capability.max_uses,
        approvers=capability.approvers,
    )
    claims = {
        "@context": [CONTEXT, _UNDEFINED_TERMS],
        "version": 1,
        "jti": capability.jti,
        "credentialSubject": subject,
        "credentialStatus": StatusEntry.for_slot(issuer, capability.status_slot),
    }
    if confirmation := _confirmation(capability.holder_did):
        claims["cnf"] = confirmation
    return sign_vc(
        issuer, _KIND, capability.not_before, capability.not_after, msgspec.to_builtins(claims)
    )


def verify_credential(token: str, did_document: Mapping[str, Any], now: int) -> VerifiedCredential:
    """Verify a credential, and its time, against the DID document of an issuer that you trust."""
    return in_time(verify_genuine(token, did_document), now)


def verify_genuine(token: str, did_document: Mapping[str, Any]) -> GenuineCredential:
    """Verify that the document's issuer minted a credential, whenever that was.

    1. It is a `CapabilityCredential` of a known version, signed by a key in the document.
    2. The key that it is bound to is its holder's.
    """
    # (1)
    claims = verify_vc(token, _KIND, _CapabilityClaims, did_document)
    capability = _capability_of(claims)

    # (2)
    if claims.cnf != _confirmation(capability.holder_did):
        raise CredentialError(
            "binding_mismatch", "The credential's cnf is not its holder's key. Get a new one."
        )

    status_list_url = claims.credential_status.status_list_credential
    return GenuineCredential(capability, claims.issuer, status_list_url)


def in_time(genuine: GenuineCredential, now: int) -> VerifiedCredential:
    """Verify that it has begun, and has not ended."""
    capability = genuine.capability
    if now < capability.not_before - CLOCK_SKEW:
        raise CredentialError(
            "not_yet_valid", "The credential has not begun yet. Check this machine's clock."
        )
    if now >= capability.not_after:
        raise CredentialError(
            "expired",
            f"The credential expired at {rfc3339(capability.not_after)}. Ask for a new delegation.",
        )
    return VerifiedCredential(capability, genuine.issuer, genuine.status_list_url)


def verify_offline(
    token: str,
    did_document: Mapping[str, Any],
    status_list: str,
    now: int,
    *,
    max_age: int = DEFAULT_MAX_LIST_AGE,
) -> OfflineVerification:
    """Verify a credential and its status without asking Protem, up to `max_age` ms behind it.

    1. The credential passes `verify_credential`.
    2. The same issuer signed the status list.
    3. It is the list that the credential names.
    4. The credential's bit is clear.
    5. The list is recent.
    """
    # (1)
    credential = verify_credential(token, did_document, now)
    list_number, index = divmod(credential.capability.status_slot, LIST_SIZE)

    # (2)
    try:
        status = verify_status_list(status_list, did_document)
    except CredentialError as error:
        raise CredentialError(error.code, f"Status list: {error.message}") from None

    # (3) By number, since the issuer's public URL may have moved after it minted the credential.
    if status.list_number != list_number:
        raise CredentialError(
            "wrong_status_list",
            f"This is status list {status.list_number}. Fetch /status/{list_number} instead.",
        )

    # (4) A revoke is final, so even an old list proves one.
    if status.bits.get(index):
        raise CredentialError("revoked", "The credential was revoked. Ask for a new delegation.")

    # (5)
    age = now - status.signed_at
    if age < -CLOCK_SKEW:
        raise CredentialError(
            "status_list_from_future",
            "The status list is dated in the future. Check this machine's clock.",
        )
    if age > max_age or now >= status.valid_until:
        raise CredentialError(
            "stale_status_list", f"The status list is {age:,} ms old. Fetch it again."
        )

    return OfflineVerification(credential, list_age=max(age, 0))


def _capability_of(claims: _CapabilityClaims) -> Capability:
    subject = claims.credential_subject
    return Capability(
        jti=claims.jti,
        delegation_id=subject.delegation_id,
        holder_did=subject.id,
        actor=subject.actor,
        subject=subject.on_behalf_of,
        task=subject.task,
        action=subject.action,
        resource=subject.resource,
        args_digest=subject.args_digest,
        max_uses=subject.max_uses,
        approvers=subject.approvers,
        not_before=to_ms(claims.valid_from),
        not_after=to_ms(claims.valid_until),
        status_slot=claims.credential_status.slot,
    )

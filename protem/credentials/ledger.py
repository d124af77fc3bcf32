"""Signed checkpoints and seals, and verifying the ledger against them: live, or from exports."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from protem.credentials import envelope
from protem.credentials.errors import CredentialError
from protem.credentials.issuer import Issuer, verify_signed
from protem.domain import exports
from protem.domain.chain import Broken, Chain, Checkpoint, Stored
from protem.domain.errors import Invalid
from protem.domain.exports import Header
from protem.domain.messages.audit import Verification

CHECKPOINT = "protem-checkpoint+jwt"
# A type of its own, so that a checkpoint, which any auditor can get, cannot excuse deleted records.
SEAL = "protem-archive-seal+jwt"


def sign(issuer: Issuer, checkpoint: Checkpoint, typ: str) -> str:
    return issuer.sign(msgspec.to_builtins(checkpoint), typ)


def _verified(token: str, typ: str, did_document: Mapping[str, Any]) -> Checkpoint:
    payload = verify_signed(token, typ, did_document)
    return envelope.read_as(Checkpoint, payload, code="invalid_checkpoint", what="checkpoint")


class Verifier:
    """Verifies one or more parts of the ledger, oldest first, as one chain. Raises `Broken`.

    For each part call `begin`, give its records to `chain.extend`, and call `end`; or call
    `read_export`. Then call `finish`.
    """

    def __init__(self, did_document: Mapping[str, Any], checkpoint: str | None = None) -> None:
        self.chain = Chain()
        self._did_document = did_document
        self._head: Checkpoint | None = None
        try:
            self._saved = (
                None if checkpoint is None else _verified(checkpoint, CHECKPOINT, did_document)
            )
        except CredentialError as error:
            raise Invalid("invalid_checkpoint", f"The checkpoint is refused. {error}") from None

    def begin(self, header: Header) -> None:
        """Check what a part says of itself.

        1. It was not filtered.
        2. If it does not begin at the first record, the issuer sealed what is before it.
        3. It begins where the part before it ended.
        4. The issuer signed where it ends.
        """
        due = self.chain.size + 1
        # (1)
        if header.filter is not None or header.checkpoint is None:
            raise Broken(
                "filtered",
                due,
                "This export was filtered, so it cannot show that nothing is missing. "
                "Verify one that was made without filters.",
            )
        # (2)
        seal = None if header.seal is None else self._signed(header.seal, SEAL, "archive's seal")
        sealed = seal.size if seal else 0
        if header.first_seq != sealed + 1:
            raise Broken(
                "bad_seal",
                due,
                f"Records before {header.first_seq} are said to be archived, "
                f"but the seal covers {sealed}.",
            )
        # (3)
        if self._head is None:
            self.chain = Chain(seal)
            if self._saved:
                self.chain.expect(self._saved, "the checkpoint")
        elif header.first_seq > due:
            raise Broken(
                "missing", due, f"Records {due} to {sealed} are in none of the parts. Add theirs."
            )
        elif header.first_seq < due:
            raise Invalid(
                "overlapping_parts",
                f"Two parts hold record {header.first_seq}. Verify each on its own, "
                "or give the segments with an export that was made after the last of them.",
            )
        # (4)
        self._head = self._signed(header.checkpoint, CHECKPOINT, "ledger's head")
        if self._head.size < sealed:
            self.chain.end_at(self._head)
        self.chain.expect(self._head, "the ledger's head")

    def end(self) -> None:
        assert self._head is not None
        self.chain.end_at(self._head)

    def finish(self) -> None:
        if self._head is None:
            raise Invalid("nothing_to_verify", "Give at least one export.")
        self.chain.finish()

    def read_export(self, lines: Iterable[bytes], name: str) -> None:
        """Verify a part from its JSON Lines, each with its line ending."""
        rest = iter(lines)
        self.begin(header_of(next(rest, b""), name))
        self.chain.extend(self._records(rest, name))
        self.end()
        if any(line.strip() for line in rest):
            raise Broken("past_head", self.chain.size + 1, f"{name} goes on after its last line.")

    def _records(self, lines: Iterator[bytes], name: str) -> Iterator[Stored]:
        for number, line in enumerate(lines, 2):
            if row := exports.read_record(line):
                yield row
            elif exports.is_last_line("jsonl", line):
                return
            elif not line.endswith(b"\n"):
                break
            else:
                due = self.chain.size + 1
                raise Broken(
                    "damaged",
                    due,
                    f"Record {due} cannot be read, at line {number} of {name}. "
                    "It was changed or damaged, if only by a tool that reformats JSON.",
                )
        raise Broken(
            "incomplete",
            self.chain.size + 1,
            f"{name} breaks off after record {self.chain.size}. Export it again.",
        )

    def _signed(self, token: str, typ: str, what: str) -> Checkpoint:
        try:
            return _verified(token, typ, self._did_document)
        except CredentialError as error:
            raise Broken(
                "bad_seal" if typ == SEAL else "bad_signature",
                self.chain.size + 1,
                f"The signature of the {what} is refused. {error}",
            ) from None


def verify_exports(
    parts: Iterable[tuple[str, Iterable[bytes]]],
    did_document: Mapping[str, Any],
    checkpoint: str | None = None,
) -> Verification:
    """Verify exports as one chain. Each is a name and its lines, and the oldest comes first."""
    verifier = Verifier(did_document, checkpoint)
    try:
        for name, lines in parts:
            verifier.read_export(lines, name)
        verifier.finish()
    except Broken as broken:
        return Verification.of(verifier.chain, broken)
    return Verification.of(verifier.chain)


def header_of(line: bytes, name: str) -> Header:
    header = exports.read_header(line)
    if header is None:
        raise Invalid(
            "not_an_export",
            f"{name} does not begin as an export in JSON Lines does. "
            "Make one with `protem audit export`, and keep it as it is: CSV, UTF-16 and "
            "reformatted JSON cannot be verified. "
            "An evidence file goes to `protem audit evidence`.",
        )
    return header

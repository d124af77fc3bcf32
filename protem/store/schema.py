"""The tables. Times are milliseconds since the epoch."""

from typing import Any

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()

# SQLite makes a primary key the row's own id only if it is spelled INTEGER.
_Int = BigInteger().with_variant(Integer(), "sqlite")


def _int(name: str, *, key: bool = False, null: bool = False) -> Column[Any]:
    return Column(name, _Int, primary_key=key, nullable=null, autoincrement=False)


def _text(name: str, *, key: bool = False, null: bool = False) -> Column[Any]:
    return Column(name, Text, primary_key=key, nullable=null)


# One row. Whoever holds its lock is the only writer.
head = Table(
    "head",
    metadata,
    _int("id", key=True),
    _int("seq"),
    _text("hash"),
    _int("at"),
    # Goes up whenever something that a decision reads has changed.
    _int("generation"),
    # Goes up with each applied file, suspension and reinstatement.
    _int("org_version"),
)

ledger = Table("ledger", metadata, _int("seq", key=True), _text("record"), _text("hash"))

# The search index, built behind the commit for each full block of the ledger.
ledger_terms = Table(
    "ledger_terms",
    metadata,
    _int("block", key=True),
    _int("term", key=True),
    Column("offsets", LargeBinary, nullable=False),
)

ledger_blocks = Table("ledger_blocks", metadata, _int("block", key=True), _text("summary"))

ledger_archives = Table(
    "ledger_archives",
    metadata,
    _int("last_seq", key=True),
    _int("first_seq"),
    _text("last_hash"),
    _text("seal"),
)

delegations = Table(
    "delegations",
    metadata,
    _int("ordinal", key=True),
    _text("id"),
    _text("kind"),
    _text("status"),
    _text("end_reason", null=True),
    _int("due_at"),
    _int("changed_seq"),
    # Set while its workflow has yet to see a change.
    _int("behind_since", null=True),
    # A hash of what a call must match exactly. Old ended delegations give it up.
    _text("match_key", null=True),
    # A hash of what makes two requests the same.
    _text("fingerprint"),
    _text("actor"),
    _text("requester"),
    _text("subject"),
    _text("task"),
    _text("service"),
    _text("action"),
    _text("resource"),
    _int("max_uses", null=True),
    _text("args_digest", null=True),
    _int("approvals_required"),
    _int("created_at"),
    _int("deadline"),
    _int("not_after", null=True),
    _text("vc_jti", null=True),
    _int("status_slot", null=True),
    _int("ended_at", null=True),
    _text("ended_by", null=True),
    _text("requested"),
    _text("votes"),
    _text("end_note", null=True),
    _text("reason"),
    _text("arguments", null=True),
    Index("delegations_id", "id", unique=True),
    Index("delegations_vc_jti", "vc_jti", unique=True),
    Index("delegations_status_slot", "status_slot", unique=True),
    Index("delegations_match_key", "match_key", "ordinal"),
    Index("delegations_fingerprint", "fingerprint", "status", "due_at"),
    Index("delegations_changed", "changed_seq"),
    Index("delegations_behind", "behind_since"),
    Index("delegations_due", "due_at"),
    Index("delegations_status", "status", "ordinal"),
    Index("delegations_status_due", "status", "due_at"),
    Index("delegations_kind", "kind", "ordinal"),
    Index("delegations_actor", "actor", "ordinal"),
    Index("delegations_kind_changed", "kind", "changed_seq"),
    Index("delegations_actor_action", "actor", "action", "ordinal"),
    Index("delegations_actor_status", "actor", "status", "due_at"),
    Index("delegations_subject", "subject", "ordinal"),
    Index("delegations_task", "task", "ordinal"),
    Index("delegations_action", "action", "ordinal"),
)

# Apart from `delegations`, and narrow, so that a batch of calls rewrites few pages.
uses = Table("uses", metadata, _int("ordinal", key=True), _int("count"), _int("last_at", null=True))

answers = Table("answers", metadata, _text("person", key=True), _int("ordinal", key=True))

credentials = Table("credentials", metadata, _int("ordinal", key=True), _text("vc"))

held_requests = Table(
    "held_requests",
    metadata,
    _int("ordinal", key=True),
    _text("method"),
    _text("path"),
    _text("query"),
    _text("headers"),
    Column("body", LargeBinary, nullable=False),
)

# A replica renews these while a caller waits on it. A hold whose lease runs out is withdrawn.
hold_leases = Table(
    "hold_leases", metadata, _int("ordinal", key=True), _text("replica"), _int("expires_at")
)

# `key` is a hash of the actor and its idempotency key.
request_keys = Table("request_keys", metadata, _text("key", key=True), _text("delegation_id"))

# `key` is a hash of the actor and its call id.
claimed_calls = Table("claimed_calls", metadata, _text("key", key=True), _int("seq"))

spent_nonces = Table(
    "spent_nonces",
    metadata,
    _text("nonce", key=True),
    _int("expires_at"),
    Index("spent_nonces_expiry", "expires_at"),
)

# `key` is a hash of the agent, its graph's name and the thread.
thread_leases = Table(
    "thread_leases",
    metadata,
    _text("key", key=True),
    _text("holder"),
    _int("until"),
    Index("thread_leases_until", "until"),
)

# Tool calls that wait for a delegation. `queue` is made by `leases.queue_of`.
paused_calls = Table(
    "paused_calls",
    metadata,
    _text("key", key=True),
    _text("call_id", key=True),
    _text("queue"),
    _text("thread"),
    _text("checkpoint"),
    _text("delegation_id"),
    _int("at"),
    Index("paused_calls_queue", "queue"),
    Index("paused_calls_delegation", "delegation_id"),
    Index("paused_calls_at", "at"),
)

sent_notices = Table(
    "sent_notices",
    metadata,
    _text("delegation_id", key=True),
    _text("event", key=True),
    _text("channel", key=True),
    _int("sent_at"),
)

tokens = Table(
    "tokens",
    metadata,
    _int("ordinal", key=True),
    _text("id"),
    _text("hash"),
    _text("name"),
    _text("purpose"),
    _text("issued_by"),
    _text("parent_id", null=True),
    _text("label", null=True),
    _int("created_at"),
    _int("expires_at"),
    _int("revoked_at", null=True),
    Index("tokens_id", "id", unique=True),
    Index("tokens_hash", "hash", unique=True),
    Index("tokens_name", "name", "ordinal"),
    Index("tokens_parent", "parent_id"),
)

organisations = Table("organisations", metadata, _int("seq", key=True), _text("document"))

suspensions = Table("suspensions", metadata, _text("name", key=True))

agent_keys = Table("agent_keys", metadata, _text("name", key=True), _text("did"))

# Public halves only.
issuer_keys = Table(
    "issuer_keys", metadata, _text("key_id", key=True), _text("public_jwk"), _int("seq")
)

public_urls = Table("public_urls", metadata, _int("seq", key=True), _text("url"))

"""Create the tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_INT = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "agent_keys",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("did", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "answers",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("ordinal", _INT, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("person", "ordinal"),
    )
    op.create_table(
        "claimed_calls",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("seq", _INT, nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "credentials",
        sa.Column("ordinal", _INT, autoincrement=False, nullable=False),
        sa.Column("vc", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("ordinal"),
    )
    op.create_table(
        "delegations",
        sa.Column("ordinal", _INT, autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("end_reason", sa.Text(), nullable=True),
        sa.Column("due_at", _INT, nullable=False),
        sa.Column("changed_seq", _INT, nullable=False),
        sa.Column("behind_since", _INT, nullable=True),
        sa.Column("match_key", sa.Text(), nullable=True),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("requester", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("service", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("resource", sa.Text(), nullable=False),
        sa.Column("max_uses", _INT, nullable=True),
        sa.Column("args_digest", sa.Text(), nullable=True),
        sa.Column("approvals_required", _INT, nullable=False),
        sa.Column("created_at", _INT, nullable=False),
        sa.Column("deadline", _INT, nullable=False),
        sa.Column("not_after", _INT, nullable=True),
        sa.Column("vc_jti", sa.Text(), nullable=True),
        sa.Column("status_slot", _INT, nullable=True),
        sa.Column("ended_at", _INT, nullable=True),
        sa.Column("ended_by", sa.Text(), nullable=True),
        sa.Column("requested", sa.Text(), nullable=False),
        sa.Column("votes", sa.Text(), nullable=False),
        sa.Column("end_note", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("arguments", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("ordinal"),
    )
    op.create_index("delegations_action", "delegations", ["action", "ordinal"])
    op.create_index("delegations_actor", "delegations", ["actor", "ordinal"])
    op.create_index("delegations_actor_action", "delegations", ["actor", "action", "ordinal"])
    op.create_index("delegations_actor_status", "delegations", ["actor", "status", "due_at"])
    op.create_index("delegations_behind", "delegations", ["behind_since"])
    op.create_index("delegations_changed", "delegations", ["changed_seq"])
    op.create_index("delegations_due", "delegations", ["due_at"])
    op.create_index("delegations_fingerprint", "delegations", ["fingerprint", "status", "due_at"])
    op.create_index("delegations_id", "delegations", ["id"], unique=True)
    op.create_index("delegations_kind", "delegations", ["kind", "ordinal"])
    op.create_index("delegations_kind_changed", "delegations", ["kind", "changed_seq"])
    op.create_index("delegations_match_key", "delegations", ["match_key", "ordinal"])
    op.create_index("delegations_status", "delegations", ["status", "ordinal"])
    op.create_index("delegations_status_due", "delegations", ["status", "due_at"])
    op.create_index("delegations_status_slot", "delegations", ["status_slot"], unique=True)
    op.create_index("delegations_subject", "delegations", ["subject", "ordinal"])
    op.create_index("delegations_task", "delegations", ["task", "ordinal"])
    op.create_index("delegations_vc_jti", "delegations", ["vc_jti"], unique=True)
    op.create_table(
        "head",
        sa.Column("id", _INT, autoincrement=False, nullable=False),
        sa.Column("seq", _INT, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("at", _INT, nullable=False),
        sa.Column("generation", _INT, nullable=False),
        sa.Column("org_version", _INT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "held_requests",
        sa.Column("ordinal", _INT, autoincrement=False, nullable=False),
        sa.Column("method", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("query", sa.Text(), nullable=False),
        sa.Column("headers", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("ordinal"),
    )
    op.create_table(
        "hold_leases",
        sa.Column("ordinal", _INT, autoincrement=False, nullable=False),
        sa.Column("replica", sa.Text(), nullable=False),
        sa.Column("expires_at", _INT, nullable=False),
        sa.PrimaryKeyConstraint("ordinal"),
    )
    op.create_table(
        "issuer_keys",
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("public_jwk", sa.Text(), nullable=False),
        sa.Column("seq", _INT, nullable=False),
        sa.PrimaryKeyConstraint("key_id"),
    )
    op.create_table(
        "ledger",
        sa.Column("seq", _INT, autoincrement=False, nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_table(
        "ledger_archives",
        sa.Column("last_seq", _INT, autoincrement=False, nullable=False),
        sa.Column("first_seq", _INT, nullable=False),
        sa.Column("last_hash", sa.Text(), nullable=False),
        sa.Column("seal", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("last_seq"),
    )
    op.create_table(
        "ledger_blocks",
        sa.Column("block", _INT, autoincrement=False, nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("block"),
    )
    op.create_table(
        "ledger_terms",
        sa.Column("block", _INT, autoincrement=False, nullable=False),
        sa.Column("term", _INT, autoincrement=False, nullable=False),
        sa.Column("offsets", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("block", "term"),
    )
    op.create_table(
        "organisations",
        sa.Column("seq", _INT, autoincrement=False, nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_table(
        "paused_calls",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("call_id", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("checkpoint", sa.Text(), nullable=False),
        sa.Column("delegation_id", sa.Text(), nullable=False),
        sa.Column("at", _INT, nullable=False),
        sa.PrimaryKeyConstraint("key", "call_id"),
    )
    op.create_index("paused_calls_at", "paused_calls", ["at"])
    op.create_index("paused_calls_delegation", "paused_calls", ["delegation_id"])
    op.create_index("paused_calls_queue", "paused_calls", ["queue"])
    op.create_table(
        "public_urls",
        sa.Column("seq", _INT, autoincrement=False, nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_table(
        "request_keys",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("delegation_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "sent_notices",
        sa.Column("delegation_id", sa.Text(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("sent_at", _INT, nullable=False),
        sa.PrimaryKeyConstraint("delegation_id", "event", "channel"),
    )
    op.create_table(
        "spent_nonces",
        sa.Column("nonce", sa.Text(), nullable=False),
        sa.Column("expires_at", _INT, nullable=False),
        sa.PrimaryKeyConstraint("nonce"),
    )
    op.create_index("spent_nonces_expiry", "spent_nonces", ["expires_at"])
    op.create_table(
        "suspensions", sa.Column("name", sa.Text(), nullable=False), sa.PrimaryKeyConstraint("name")
    )
    op.create_table(
        "thread_leases",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("until", _INT, nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("thread_leases_until", "thread_leases", ["until"])
    op.create_table(
        "tokens",
        sa.Column("ordinal", _INT, autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("issued_by", sa.Text(), nullable=False),
        sa.Column("parent_id", sa.Text(), nullable=True),
        sa.Column("label", sa.Text(), nullable=True),
        sa.Column("created_at", _INT, nullable=False),
        sa.Column("expires_at", _INT, nullable=False),
        sa.Column("revoked_at", _INT, nullable=True),
        sa.PrimaryKeyConstraint("ordinal"),
    )
    op.create_index("tokens_hash", "tokens", ["hash"], unique=True)
    op.create_index("tokens_id", "tokens", ["id"], unique=True)
    op.create_index("tokens_name", "tokens", ["name", "ordinal"])
    op.create_index("tokens_parent", "tokens", ["parent_id"])
    op.create_table(
        "uses",
        sa.Column("ordinal", _INT, autoincrement=False, nullable=False),
        sa.Column("count", _INT, nullable=False),
        sa.Column("last_at", _INT, nullable=True),
        sa.PrimaryKeyConstraint("ordinal"),
    )
    op.execute(
        "INSERT INTO head (id, seq, hash, at, generation, org_version) "
        f"VALUES (1, 0, '{'0' * 64}', 0, 0, 0)"
    )

"""The commands for approvers and operators: `list`, `show`, `approve`, `deny` and `revoke`."""

import json
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from protem.cli.shared import (
    As,
    Cursor,
    DataDir,
    Json,
    Limit,
    answer,
    client,
    print_json,
    say,
    say_if_more,
    table,
)
from protem.domain.errors import Invalid
from protem.domain.resources import is_glob

if TYPE_CHECKING:
    from protem.domain.messages.delegations import DelegationView, TermsView

app = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID", help="The delegation's id, dlg-….")]
Reason = Annotated[str | None, typer.Option(help="Why. It goes on record, and to the agent.")]


@app.command("list")
def list_delegations(
    status: Annotated[
        str | None, typer.Option(help="pending, approved, denied, expired or revoked.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="Only in this task.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    subject: Annotated[str | None, typer.Option(help="Only those on this person's behalf.")] = None,
    approver: Annotated[str | None, typer.Option(help="Only those that they answered.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
    as_json: Json = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """List the delegations that you may see, newest first."""
    protem = client(as_name, data_dir)
    wanted = {"status": status, "task": task, "actor_name": agent, "on_behalf_of": subject}
    page = protem.list(**wanted, approver=approver, limit=limit, cursor=cursor)
    if as_json:
        print_json(page)
    elif page.items:
        table(
            ("id", "status", "left", "agent", "task", "action", "resource"),
            (
                (d.id, _status(d), _left(d), d.actor_name, d.task, d.action, d.resource)
                for d in page.items
            ),
        )
    elif not page.next:
        say(f"No delegations that {protem.whoami().name} may see.")
        say("Approvers, owners, operators and auditors see them. See --as.")
    if not as_json:
        say_if_more(page.next)


@app.command()
def show(id: Id, as_json: Json = False, as_name: As = None, data_dir: DataDir = None) -> None:
    """Show one delegation whole."""
    protem = client(as_name, data_dir)
    d = protem.get(id)
    if as_json:
        print_json(d)
        return
    say(f"{d.actor_name} asks to {d.action} on {d.resource} for {d.on_behalf_of}")
    if is_glob(d.resource):
        say("Warning: that covers everything below it.")
    say()
    for label, value in _facts(d):
        if value is not None:
            say(f"{label:<16}{value}")
    if d.arguments is not None:
        say("Arguments")
        for line in json.dumps(d.arguments, indent=2, ensure_ascii=False).split("\n"):
            say(f"  {line}")
    say("The agent's claim")
    for line in d.reason.split("\n"):
        say(f"  > {line}")


@app.command()
def approve(
    id: Id,
    resource: Annotated[str | None, typer.Option(help="Lend a narrower resource.")] = None,
    ttl: Annotated[int | None, typer.Option(help="Lend it for fewer seconds.")] = None,
    max_uses: Annotated[int | None, typer.Option(help="Lend it for fewer calls.")] = None,
    as_json: Json = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """Approve a request, or less than it asks for."""
    d = client(as_name, data_dir).approve(id, resource=resource, ttl_seconds=ttl, max_uses=max_uses)
    missing = d.approvals_required - len(d.approvals)
    if as_json:
        print_json(d)
    elif d.status == "approved":
        say(f"Approved {d.id}: {d.actor_name} may {d.action} on {_terms(d)}.")
    elif d.status != "pending":
        say(f"Your vote is recorded, and {d.id} is already {_status(d)}.")
    elif missing:
        say(f"Your vote is recorded. {d.id} needs {missing} more, from someone else.")
    else:
        say(f"Your vote is recorded. {d.id} goes live once Temporal and a worker are running.")


@app.command()
def deny(
    id: Id,
    reason: Reason = None,
    as_json: Json = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """Deny a request."""
    d = client(as_name, data_dir).deny(id, reason=reason)
    if as_json:
        print_json(d)
    else:
        say(f"Denied {d.id}.")


@app.command()
def revoke(
    id: Annotated[
        str | None, typer.Argument(metavar="ID", help="A delegation's id, or its vcJti.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="Everything in this task.")] = None,
    agent: Annotated[str | None, typer.Option(help="Everything that this agent has.")] = None,
    subject: Annotated[str | None, typer.Option(help="Everything on this person's behalf.")] = None,
    approver: Annotated[str | None, typer.Option(help="Everything that they approved.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Everything.")] = False,
    reason: Reason = None,
    as_json: Json = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """End one grant or request, or many at once. The very next call is denied."""
    if everything + sum(given is not None for given in (id, task, agent, subject, approver)) != 1:
        raise Invalid(
            "invalid_request",
            "Give one of an id, --task, --agent, --subject, --approver and --all.",
        )
    protem = client(as_name, data_dir)
    if id is None:
        ended = protem.cascade(
            task=task,
            actor=agent,
            subject=subject,
            approver=approver,
            all=everything,
            reason=reason,
        )
        answer(ended, as_json, f"Delegations ended: {ended.revoked}.")
        if not (ended.revoked or everything):
            say("Nothing open matched. Give a name whole, as `protem show` prints it.", err=True)
        return
    is_jti = id.startswith("urn:")
    receipt = protem.revoke(None if is_jti else id, vc_jti=id if is_jti else None, reason=reason)
    if as_json:
        print_json(receipt)
        return
    last = f", the last at {_time(receipt.last_allowed_at)}" if receipt.uses else ""
    say(f"{receipt.id} is {receipt.status}, at place {receipt.audit_seq} of the ledger.")
    say(f"Uses: {receipt.uses}{last}.")


def _facts(d: "DelegationView") -> list[tuple[str, object]]:
    left = _left(d)
    return [
        ("Id", d.id),
        ("Status", _status(d) + (f", {left} left" if left else "")),
        ("Task", d.task),
        ("Asked by", f"{d.requester} at {_time(d.created_at)}"),
        ("Asked for", _terms(d.requested)),
        ("Approvals", f"{len(d.approvals)} of {d.approvals_required}"),
        *(("", f"{vote.approver} at {_time(vote.at)}: {_terms(vote)}") for vote in d.approvals),
        ("Credential", d.vc_jti),
        ("Not after", _time(d.not_after)),
        ("Uses", d.uses if d.vc_jti else None),
        ("Last used", _time(d.last_allowed_at)),
        ("Ended", d.ended_at and f"by {d.ended_by} at {_time(d.ended_at)}"),
        ("Note", d.end_note),
        ("Page", d.approval_url),
    ]


def _status(d: "DelegationView") -> str:
    if d.status == "pending" and d.kind == "hold":
        return "pending (held call)"
    return d.status if d.end_reason in (None, d.status) else f"{d.status} ({d.end_reason})"


def _terms(terms: "TermsView | DelegationView") -> str:
    uses = "any number of calls" if terms.max_uses is None else f"calls: {terms.max_uses} at most"
    return f"{terms.resource} for {terms.ttl_seconds} s, {uses}"


def _left(d: "DelegationView") -> str | None:
    until = {"pending": d.deadline, "approved": d.not_after}.get(d.status)
    if until is None:
        return None
    minutes, seconds = divmod(max(int((until - datetime.now(UTC)).total_seconds()), 0), 60)
    return f"{minutes}m{seconds:02}s"


def _time(moment: datetime | None) -> str | None:
    return None if moment is None else f"{moment:%Y-%m-%d %H:%M:%S} UTC"

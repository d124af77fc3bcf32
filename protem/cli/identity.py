"""The commands for administrators: `apply`, `token`, `agent` and `person`."""

from pathlib import Path
from typing import Annotated
from urllib.parse import quote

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
from protem.domain.errors import Forbidden, Invalid, NotFound, Unauthenticated

app = typer.Typer()
token = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True)
agent = typer.Typer(help="Enrol, list, suspend and reinstate agents.", no_args_is_help=True)
person = typer.Typer(help="Suspend and reinstate people.", no_args_is_help=True)

for _name, _group in (("token", token), ("agent", agent), ("person", person)):
    app.add_typer(_group, name=_name)

Name = Annotated[str, typer.Argument(metavar="NAME", help="As in the organisation file.")]
Days = Annotated[int | None, typer.Option(min=1, help="How long it lasts.", show_default="90")]
_SIGNS = {"add": "+", "change": "~", "remove": "-"}


@app.command()
def apply(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The YAML file.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the difference.")] = False,
    as_json: Json = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """Check the organisation file, show what differs, apply it."""
    from protem.domain.messages.identity import Applied
    from protem.domain.orgfile import MAX_BYTES

    with file.open("rb") as opened:
        content = opened.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise Invalid("too_large", f"The organisation file may have {MAX_BYTES} bytes at most.")
    applied = client(as_name, data_dir).call(
        "PUT", "/v1/organisation", answer=Applied, content=content, params={"dryRun": dry_run}
    )
    if as_json:
        print_json(applied)
        return
    for change in applied.changes:
        say(f"{_SIGNS[change.op]} {change.section}: {change.name}")
        for detail in change.details:
            say(f"    {detail}")
    if applied.ends:
        say()
        say("This would end:" if dry_run else "This ended:")
        table(
            ("id", "agent", "task", "action", "why"),
            (
                (d.id, d.actor_name, d.task, d.action, why)
                for d, why in ((end.delegation, end.why) for end in applied.ends)
            ),
        )
    if applied.changes:
        say()
        say("Nothing was changed: this was a dry run." if dry_run else "Applied.")
    else:
        say("The file is valid, and says what is already in force.")


@app.command()
def organisation(
    sample: Annotated[bool, typer.Option("--sample", help="Print the sample instead.")] = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """Print the organisation file in force, or the sample."""
    if sample:
        from protem.sample import organisation

        typer.echo(organisation(), nl=False)
        return
    import json

    import yaml

    with client(as_name, data_dir).stream("GET", "/v1/organisation") as response:
        document = json.loads(response.read())
    text = yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
    typer.echo(text.encode(), nl=False)


@app.command()
def whoami(as_json: Json = False, as_name: As = None, data_dir: DataDir = None) -> None:
    """Say whose token is in use."""
    me = client(as_name, data_dir).whoami()
    if as_json:
        print_json(me)
    else:
        say(f"{me.name} ({me.kind}), until {me.expires_at:%Y-%m-%d}")
        say(f"Scopes: {', '.join(me.scopes) or 'none'}")


@token.command("create")
def create_token(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A person, an agent or service:<name>.")
    ],
    days: Days = None,
    label: Annotated[str | None, typer.Option(help="What it is for.")] = None,
    as_json: Json = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """Issue a token. Only the token goes to standard output, and it is shown this once."""
    from protem.domain.messages.identity import NewToken

    body = {"name": name, "ttlSeconds": days and days * 86_400, "label": label}
    made = client(as_name, data_dir).call("POST", "/v1/tokens", answer=NewToken, json=body)
    if as_json:
        print_json(made)
    else:
        say(f"{made.id}, for {made.name}, until {made.expires_at:%Y-%m-%d}:", err=True)
        say(made.token)


@token.command("list")
def list_tokens(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Only theirs.")] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
    as_json: Json = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """List tokens, newest first."""
    from protem.domain.messages import Page
    from protem.domain.messages.identity import TokenView

    wanted = {"name": name, "limit": limit, "cursor": cursor}
    page = client(as_name, data_dir).call(
        "GET", "/v1/tokens", answer=Page[TokenView], params=wanted
    )
    if as_json:
        print_json(page)
        return
    table(
        ("id", "name", "expires", "issued by", "label"),
        (
            (t.id, t.name, "revoked" if t.revoked_at else t.expires_at.date(), t.issued_by, t.label)
            for t in page.items
        ),
    )
    say_if_more(page.next)


@token.command("revoke")
def revoke_token(
    id: Annotated[str, typer.Argument(metavar="ID", help="Its id, tok-…, from `token list`.")],
    as_json: Json = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """Revoke a token, and the console sessions that it opened."""
    from protem.domain.messages.identity import TokenView

    if not id.startswith("tok-"):
        # Above all not the token itself, which would then stand in a URL.
        raise Invalid("invalid_request", "Give the token's id, tok-…, from `protem token list`.")
    ended = client(as_name, data_dir).call("DELETE", f"/v1/tokens/{_in_path(id)}", answer=TokenView)
    answer(ended, as_json, f"Revoked {ended.id}, a token of {ended.name}.")


@agent.command()
def enrol(
    name: Name,
    key: Annotated[
        Path | None,
        typer.Option(help="Its private key, made if there is none.", show_default="NAME.jwk"),
    ] = None,
    did: Annotated[
        str | None, typer.Option(help="The did:key of a key that is kept elsewhere.")
    ] = None,
    as_json: Json = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """Give an agent a key and a token. The private key is made here, and is never sent."""
    from protem.credentials.keys import SigningKey
    from protem.domain.messages.identity import NewToken, Outcome

    if key and did:
        raise Invalid("invalid_request", "Give --key or --did, not both.")
    protem = client(as_name, data_dir)
    new_file = None
    if did is None:
        key = key or Path(f"{_in_path(name)}.jwk")
        if not key.exists():
            # Saved first: a key that Protem knows and nobody holds would lock the agent out.
            SigningKey.generate().save(key)
            new_file = key
        did = SigningKey.load(key).did
    path = f"/v1/agents/{_in_path(name)}/key"
    try:
        ended = protem.call("PUT", path, answer=Outcome, json={"did": did}).revoked
    except (NotFound, Forbidden, Unauthenticated):
        # Only after a refusal. With no answer, Protem may have taken the key.
        if new_file:
            new_file.unlink()
        raise
    made = protem.call("POST", "/v1/tokens", answer=NewToken, json={"name": name})
    if as_json:
        facts = {"name": name, "did": did, "keyFile": key and str(key), "revoked": ended}
        print_json(facts | {"token": made.token})
        return
    say(f"Enrolled {name} as {did}.", err=True)
    if key:
        say(f"Its private key is in {key}.", err=True)
    if ended:
        say(f"Delegations of its old key ended: {ended}.", err=True)
    say(f"Its token, until {made.expires_at:%Y-%m-%d}:", err=True)
    say(made.token)


@agent.command("list")
def list_agents(
    limit: Limit = 1000,
    cursor: Cursor = None,
    as_json: Json = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """List agents, with their owners and keys."""
    from protem.domain.messages import Page
    from protem.domain.messages.identity import AgentView

    wanted = {"limit": limit, "cursor": cursor}
    page = client(as_name, data_dir).call(
        "GET", "/v1/agents", answer=Page[AgentView], params=wanted
    )
    if as_json:
        print_json(page)
        return
    table(
        ("name", "owner", "state", "key"),
        ((a.name, a.owner, "suspended" if a.suspended else "active", a.did) for a in page.items),
    )
    say_if_more(page.next)


@agent.command()
@person.command()
def suspend(
    name: Name, as_json: Json = False, as_name: As = None, data_dir: DataDir = None
) -> None:
    """Refuse their every call. Each delegation that rests on them ends."""
    from protem.domain.messages.identity import Outcome

    protem = client(as_name, data_dir)
    done = protem.call("POST", "/v1/suspensions", answer=Outcome, json={"name": name})
    answer(done, as_json, f"Suspended {done.name}. Delegations ended: {done.revoked}.")


@agent.command()
@person.command()
def reinstate(
    name: Name, as_json: Json = False, as_name: As = None, data_dir: DataDir = None
) -> None:
    """Lift a suspension. What it ended stays ended."""
    from protem.domain.messages.identity import Outcome

    protem = client(as_name, data_dir)
    done = protem.call("DELETE", f"/v1/suspensions/{_in_path(name)}", answer=Outcome)
    answer(done, as_json, f"Reinstated {done.name}.")


def _in_path(name: str) -> str:
    return quote(name, safe="")

"""`protem backup` and `protem restore`. They work on the database itself, not through the API."""

from pathlib import Path
from typing import Annotated

import typer

from protem.cli.serving import DataDir, load_settings, run
from protem.cli.shared import say
from protem.domain.errors import Invalid
from protem.domain.text import rfc3339

app = typer.Typer()


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file to write.")], data_dir: DataDir = None
) -> None:
    """Copy the database as of one moment, while Protem runs."""
    from protem.store import copies

    settings = load_settings(data_dir=data_dir)
    run(copies.save(settings.store_url, file))
    say(f"Wrote {file}. It does not hold the issuer's key: keep a copy of {settings.key_file}.")


@app.command()
def restore(
    file: Annotated[
        Path | None,
        typer.Argument(help="What `protem backup` wrote.", exists=True, dir_okay=False),
    ] = None,
    in_place: Annotated[
        bool,
        typer.Option(
            "--in-place",
            help="The database is already back, from a snapshot, a point in time or a failover.",
        ),
    ] = False,
    keep_tokens: Annotated[
        bool,
        typer.Option("--keep-tokens", help="Leave API tokens valid, even any revoked since."),
    ] = False,
    data_dir: DataDir = None,
) -> None:
    """Load a backup into an empty database. Every grant, request and token in it ends."""
    from protem.operations.restore import restore

    if (file is None) != in_place:
        raise Invalid("invalid_arguments", "Give either a backup's file or --in-place.")
    settings = load_settings(data_dir=data_dir)
    done = run(restore(settings.store_url, file, keep_tokens=keep_tokens))
    say(f"Restored to record {done.last_seq} of the ledger, written at {rfc3339(done.last_at)}.")
    say(f"Grants and pending requests ended: {done.ended}")
    say(f"Tokens, sessions and sign-in links revoked: {done.tokens_revoked}")
    say()
    say("Whatever came after that record is gone. Before agents go back to work:")
    first = (
        "Revoke again each token that was revoked since."
        if keep_tokens
        else "Run `protem init` (or `protem up`) for a new administrator's token."
    )
    steps = [
        first,
        "Apply the current organisation file, and repeat later suspensions and enrolments.",
        *([] if keep_tokens else ["Issue new tokens to agents, services and people."]),
        "Check calls that were under way: later call ids and idempotency keys are free again.",
        "Tell your auditors: a checkpoint from after that record no longer verifies.",
    ]
    for number, step in enumerate(steps, 1):
        say(f"  {number}. {step}")

"""`protem audit`: search, export and verify the ledger, and check a delegation's evidence."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from protem.cli import audit_files as files
from protem.cli import serving
from protem.cli.shared import As, DataDir, Json, client, print_json, say, table
from protem.domain.errors import Invalid, ProtemError

if TYPE_CHECKING:
    from protem.domain.messages.audit import AuditRecord
    from protem.sdk.audit import Audit

app = typer.Typer()
audit = typer.Typer()
app.add_typer(audit, name="audit")

_HEADINGS = ("seq", "at", "event", "by", "about", "task", "action", "resource", "outcome")


def _filter(help: str, *names: str, metavar: str = "TEXT") -> Any:
    return typer.Option(*names, help=help, metavar=metavar)


Task = Annotated[str | None, _filter("Of this task.")]
Actor = Annotated[str | None, _filter("Of this agent.", "--actor", "--agent", metavar="NAME")]
Person = Annotated[str | None, _filter("Done by or for this person.", metavar="NAME")]
Delegation = Annotated[str | None, _filter("Of this delegation.", "--delegation", metavar="ID")]
Action = Annotated[str | None, _filter("With this action, or an alias of it.")]
Resource = Annotated[str | None, _filter("With exactly this resource.")]
Event = Annotated[str | None, _filter("Such as decision, requested, vote or revoked.")]
Reason = Annotated[str | None, _filter("With this reason code, such as no_delegation.")]
Allow = Annotated[
    bool | None, _filter("Calls with this verdict.", "--allowed/--denied", metavar="")
]
Since = Annotated[str | None, _filter("At or after this date or time (UTC).", metavar="TIME")]
Until = Annotated[str | None, _filter("Before this date or time (UTC).", metavar="TIME")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Save it to this file.")]
DidDocument = Annotated[
    Path | None,
    typer.Option(
        help="The issuer's saved did.json. With it, files are verified offline.",
        show_default="fetched from Protem",
        exists=True,
        dir_okay=False,
    ),
]


def _filters(context: typer.Context) -> dict[str, Any]:
    from protem.domain.messages.audit import AuditFilter

    return {name: v for name, v in context.params.items() if name in AuditFilter.model_fields}


def _connect(as_name: str | None, data_dir: Path | None) -> "Audit":
    from protem.sdk.audit import Audit

    return Audit(client(as_name, data_dir))


def _did_document(path: Path | None, as_name: str | None, data_dir: Path | None) -> dict[str, Any]:
    if path:
        return files.read_did_document(path)
    try:
        document = _connect(as_name, data_dir).did_document()
    except ProtemError as error:
        error.message += " To verify offline, give --did-document."
        raise
    keys = dict.fromkeys(str(key).partition("#")[2] for key in document.get("assertionMethod", ()))
    say(
        f"Trusting the keys that the server lists for {document.get('id')}: {', '.join(keys)}. "
        "Whoever can write to its database can add one. To rule that out, give --did-document.",
        err=True,
    )
    return document


@audit.callback(invoke_without_command=True)
def search(
    context: typer.Context,
    task: Task = None,
    actor: Actor = None,
    person: Person = None,
    delegation_id: Delegation = None,
    action: Action = None,
    resource: Resource = None,
    event: Event = None,
    reason: Reason = None,
    allow: Allow = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int | None, typer.Option(help="How many.", show_default="50")] = None,
    cursor: Annotated[int | None, typer.Option(help="Only records before this seq.")] = None,
    as_json: Json = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """Search, export and verify the ledger. Alone, it lists records, newest first."""
    if command := context.invoked_subcommand:
        if as_json or any(v is not None for n, v in context.params.items() if n != "as_json"):
            raise Invalid("misplaced_option", f"Put the options after `{command}`.")
        return
    page = _connect(as_name, data_dir).search(
        **_filters(context), cursor=cursor, **({} if limit is None else {"limit": limit})
    )
    if as_json:
        print_json(page)
        return
    if page.items:
        table(_HEADINGS, map(_row, page.items))
    else:
        say("No records.")
    if page.next:
        say(f"For older records, add --cursor {page.next}.", err=True)
    if page.archived_through_seq:
        say(f"Records up to {page.archived_through_seq} are archived, and not searched.", err=True)
    if not page.sees_all:
        say("This shows only what concerns you. Auditors and operators see all.", err=True)


def _row(r: "AuditRecord") -> tuple[object, ...]:
    from protem.domain.story import outcome, when

    by = r.by or r.actor
    about = r.subject if r.actor in (None, by) else r.actor
    return (r.seq, when(r.at), r.event, by, about, r.task, r.action, r.resource, outcome(r))


@audit.command()
def export(
    context: typer.Context,
    output: Output = None,
    format: Annotated[
        Literal["jsonl", "csv"] | None,
        typer.Option(help="Only JSON Lines can be verified.", show_default="by the file, or jsonl"),
    ] = None,
    task: Task = None,
    actor: Actor = None,
    person: Person = None,
    delegation_id: Delegation = None,
    action: Action = None,
    resource: Resource = None,
    event: Event = None,
    reason: Reason = None,
    allow: Allow = None,
    since: Since = None,
    until: Until = None,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """Write the records that fit the filters, oldest first."""
    format = format or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl")
    with (
        _connect(as_name, data_dir).export(format, **_filters(context)) as running,
        files.progress_bar() as progress,
    ):
        files.save(_shown(running.lines, "Exporting", running.last_seq, progress), output)
    if output:
        say(f"Saved {output}.", err=True)


def _shown(
    lines: Iterable[bytes], doing: str, last_seq: int, progress: files.Progress
) -> Iterator[bytes]:
    from protem.domain import exports

    return exports.watched(lines, lambda seq: progress(doing, seq, last_seq))


@audit.command()
def checkpoint(output: Output = None, as_name: As = None, data_dir: DataDir = None) -> None:
    """Save the ledger's size and head, signed. Keep it where Protem's operators cannot reach."""
    signed = _connect(as_name, data_dir).checkpoint()
    files.save([signed.model_dump_json(by_alias=True, indent=2).encode(), b"\n"], output)
    if output:
        say(f"Saved a checkpoint of {signed.size} records to {output}.", err=True)


@audit.command()
def verify(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE",
            help="Exports and archived segments, in any order.",
            show_default="the live ledger",
            exists=True,
            dir_okay=False,
        ),
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Go on into the live ledger.")] = False,
    checkpoint: Annotated[
        Path | None,
        typer.Option(help="A checkpoint that was saved earlier.", exists=True, dir_okay=False),
    ] = None,
    did_document: DidDocument = None,
    as_json: Json = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """Verify the ledger on this machine. Exits 1 if it is broken."""
    from protem.credentials.ledger import header_of, verify_exports
    from protem.domain import exports

    saved = files.read_checkpoint(checkpoint) if checkpoint else None
    issuer = _did_document(did_document, as_name, data_dir)
    with ExitStack() as stack, files.progress_bar() as progress:
        opened = []
        for path in paths or ():
            lines = exports.lines_of(stack.enter_context(path.open("rb")))
            first = next(lines, b"")
            header = header_of(first, str(path))
            shown = _shown(chain([first], lines), path.name, header.last_seq, progress)
            opened.append((header.first_seq, str(path), shown))

        def parts() -> Iterator[tuple[str, Iterable[bytes]]]:
            yield from (part[1:] for part in sorted(opened, key=lambda part: part[0]))
            if live or not paths:
                running = stack.enter_context(_connect(as_name, data_dir).export())
                yield "the ledger", _shown(running.lines, "Verifying", running.last_seq, progress)

        result = verify_exports(parts(), issuer, saved)
    if as_json:
        print_json(result)
    elif not result.ok:
        say(f"BROKEN at record {result.broken_at_seq} ({result.problem}). {result.message}")
    elif saved:
        say(f"OK. {result.message} They agree with the checkpoint.")
    else:
        say(f"OK. {result.message} To rule out a rewrite, give --checkpoint.")
    raise typer.Exit(0 if result.ok else 1)


@audit.command()
def evidence(
    target: Annotated[
        str, typer.Argument(metavar="ID_OR_FILE", help="A delegation's id, or a saved file.")
    ],
    output: Output = None,
    did_document: DidDocument = None,
    as_json: Json = False,
    as_name: As = None,
    data_dir: DataDir = None,
) -> None:
    """Verify a delegation's signed evidence, and tell its story."""
    from protem.credentials.evidence import verify_evidence
    from protem.domain import story

    if Path(target).is_file():
        file = files.read(Path(target))
    elif Path(target).stem == target:
        file = _connect(as_name, data_dir).evidence(target)
    else:
        raise Invalid("no_such_file", f"There is no file {target}.")
    verified = verify_evidence(file, _did_document(did_document, as_name, data_dir))
    if output:
        files.save([file], output)
    if as_json:
        print_json(json.loads(file))
        return
    say(f"Verified: signed by {verified.issuer} at {story.when(verified.at)}, and unchanged.")
    for line in story.tell(verified):
        say(line)


@audit.command()
def archive(
    file: Annotated[Path, typer.Argument(help="The segment to write. It must not exist yet.")],
    before: Annotated[
        str | None, typer.Option(metavar="TIME", help="Records before this date or time (UTC).")
    ] = None,
    through: Annotated[
        int | None, typer.Option(metavar="SEQ", min=1, help="Records up to this one.")
    ] = None,
    data_dir: serving.DataDir = None,
) -> None:
    """Move the oldest records into a sealed file. Run it with the settings of `protem serve`."""
    from protem.domain.messages.audit import ArchiveRequest
    from protem.operations import archiving
    from protem.operations.context import open_context
    from protem.sdk._wire import checked

    wanted = checked(ArchiveRequest, before=before, through=through)
    settings = serving.load_settings(data_dir=data_dir)

    async def main() -> None:
        async with open_context(settings) as ctx:
            with files.progress_bar() as progress:
                done = await archiving.archive(ctx, file, wanted, progress)
        say(f"Records {done.first_seq} to {done.last_seq} are now only in {file}. Keep it safe.")
        if done.held_back:
            say(f"It stops there because record {done.last_seq + 1} is of an open delegation.")

    serving.run(main())

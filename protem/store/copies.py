"""Copying the database to a file while it is in use, and from a file into an empty one."""

import asyncio
import os
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from protem.domain.errors import Conflict, Invalid, Unavailable
from protem.store import restoring
from protem.store.opening import connect, refuse_empty, sqlite_path, tables_of

_DUMP = ("--format=custom", f"--exclude-table={restoring.MARK}")


async def save(url: str, file: Path) -> None:
    """The database as of one moment. `file` appears only once it is whole."""
    # Any schema will do, so that a newer release can take the backup before it migrates.
    await refuse_empty(url)
    with _new_file(file) as draft:
        if path := sqlite_path(url):
            _copy_sqlite(path, draft)
        else:
            await _run("pg_dump", url, *_DUMP, f"--file={draft}")


async def load(url: str, file: Path) -> None:
    """The database bears the mark of an unfinished restore from before it has any data."""
    path = sqlite_path(url)
    _refuse_other_kind(file, b"SQLite format 3\0" if path else b"PGDMP")
    if path is None:
        return await _load_postgres(url, file)
    # A log left by the old database would be replayed into the new one.
    if old := [p for end in ("", "-wal", "-shm") if (p := Path(f"{path}{end}")).exists()]:
        raise Conflict(
            "not_empty",
            f"A restore overwrites nothing. Stop Protem, and move {', '.join(map(str, old))} away.",
        )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _new_file(path) as draft:
        _copy_sqlite(file, draft)
    return None


def _refuse_other_kind(file: Path, magic: bytes) -> None:
    with file.open("rb") as opened:
        if opened.read(len(magic)) != magic:
            raise Invalid(
                "not_a_backup",
                f"{file} is not what `protem backup` writes for this kind of database. "
                "SQLite's backups restore to SQLite, and PostgreSQL's to PostgreSQL.",
            )


@contextmanager
def _new_file(file: Path) -> Iterator[Path]:
    """A private draft, which becomes `file` if the block succeeds."""
    if file.exists():
        raise Conflict("exists", f"{file} exists already. Name a new file.")
    try:
        with tempfile.NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}-") as draft:
            yield Path(draft.name)
            os.fsync(draft.fileno())
            os.link(draft.name, file)
        folder = os.open(file.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
    except OSError as error:
        raise Unavailable("not_written", f"{file} cannot be written: {error.strerror}.") from None


def _copy_sqlite(source: Path, draft: Path) -> None:
    try:
        with closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True)) as db:
            db.execute("SELECT seq FROM head")
            # One read transaction, which holds up no writer, and which reads every row.
            db.execute("VACUUM INTO ?", (str(draft),))
        with closing(sqlite3.connect(draft, isolation_level=None)) as copy:
            copy.execute(restoring.SET_MARK)
    except sqlite3.Error as error:
        raise Unavailable("not_copied", f"{source} could not be copied: {error}.") from None


async def _load_postgres(url: str, file: Path) -> None:
    tables = await tables_of(url)
    if tables - {restoring.MARK}:
        if restoring.MARK in tables:
            raise restoring.unfinished()
        raise Conflict(
            "not_empty",
            "A restore overwrites nothing. Point PROTEM_DATABASE_URL at a new, empty database.",
        )
    db = await connect(url)
    try:
        await db.execute(restoring.SET_MARK)
    finally:
        db.terminate()
    options = ("--single-transaction", "--no-owner", "--no-privileges")
    await _run("pg_restore", url, *options, "--", str(file))


async def _run(program: str, url: str, *arguments: str) -> None:
    target, secret = without_password(url)
    try:
        done = await asyncio.to_thread(
            subprocess.run,
            [program, "--no-password", f"--dbname={target}", *arguments],
            env=os.environ | ({"PGPASSWORD": secret} if secret else {}),
            capture_output=True,
            text=True,
        )
    except FileNotFoundError:
        raise Invalid(
            "missing_program",
            f"{program} is not on PATH. Install PostgreSQL's client, of the server's version.",
        ) from None
    if done.returncode != 0:
        cause = done.stderr.partition("\n")[0]
        raise Unavailable("not_copied", f"{program} failed. {cause}")


def without_password(url: str) -> tuple[str, str | None]:
    """The URL and its password apart, since anyone on a machine can read a command line."""
    parts = urlsplit(url)
    login, at, hosts = parts.netloc.rpartition("@")
    user, _, secret = login.partition(":")
    query = dict(parse_qsl(parts.query))
    password = query.pop("password", None) or unquote(secret) or None
    options = f"?{urlencode(query, quote_via=quote)}" if query else ""
    return f"{parts.scheme}://{user}{at}{hosts}{parts.path}{options}", password

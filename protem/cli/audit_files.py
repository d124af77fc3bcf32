"""The files that the audit commands read and write, and their progress bar."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from protem.domain.errors import Invalid
from protem.domain.text import visible

Progress = Callable[[str, int, int], None]

_LARGEST_FILE = 128 * 2**20


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """On standard error, and only if that is a terminal."""
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
    tasks: dict[str, progress.TaskID] = {}

    def show(doing: str, done: int, total: int) -> None:
        if doing not in tasks:
            tasks[doing] = bar.add_task(visible(doing), total=total, completed=done)
        bar.update(tasks[doing], completed=done, total=total)

    with bar:
        yield show


def save(lines: Iterable[bytes], path: Path | None) -> None:
    """To standard output, or to a file that gets its name only once it is whole."""
    if path is None:
        if sys.stdout.isatty():
            texts = (line.decode().replace("\r\n", "\n") for line in lines)
            lines = (visible(text, keep_newlines=True).encode() for text in texts)
        sys.stdout.buffer.writelines(lines)
        sys.stdout.buffer.flush()
        return
    if path.exists() and not path.is_file():
        raise Invalid("cannot_write", f"{path} is not a file. Leave --output out, and redirect.")
    import tempfile

    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".incomplete-") as folder:
            draft = Path(folder, path.name)
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                file.writelines(lines)
            draft.replace(path)
    except OSError as error:
        raise Invalid("cannot_write", f"{path}: {error.strerror}. Name another file.") from None


def read(path: Path) -> bytes:
    """A file that is read whole, as an export never is."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise Invalid("cannot_read", f"{path}: {error.strerror}.") from None
    if len(content) > _LARGEST_FILE:
        raise Invalid("invalid_file", f"{path} is over 128 MiB. Check that it is the right file.")
    return content


def _read_object(path: Path, what: str) -> dict[str, Any]:
    from protem.domain.arguments import parse_json

    content = read(path)
    try:
        found = parse_json(content)
    except Invalid:
        found = None
    if not isinstance(found, dict):
        raise Invalid("invalid_file", f"{path} is not {what}.")
    return found


def read_checkpoint(path: Path) -> str:
    what = "a checkpoint. Save one with `protem audit checkpoint -o FILE`"
    token = _read_object(path, what).get("checkpoint")
    if not isinstance(token, str):
        raise Invalid("invalid_file", f"{path} is not {what}.")
    return token


def read_did_document(path: Path) -> dict[str, Any]:
    what = "a DID document. Save it from Protem's /.well-known/did.json"
    document = _read_object(path, what)
    if "verificationMethod" not in document:
        raise Invalid("invalid_file", f"{path} is not {what}.")
    return document

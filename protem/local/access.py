"""`access.json`: where a local Protem is, and the tokens that `up` and `init` made for it."""

import os
import tempfile
from pathlib import Path

import msgspec

from protem.domain.errors import Invalid

DEFAULT_DATA_DIR = Path(".protem")


class Access(msgspec.Struct, rename="camel"):
    url: str
    temporal: str
    temporal_ui: str | None
    tokens: dict[str, str]
    """By name. The first is the administrator's."""


def read(data_dir: Path) -> Access | None:
    path = data_dir / "access.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=Access)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise Invalid(
            "invalid_access_file",
            f"{path} cannot be read ({error}). Delete it, and `protem up` or `init` makes another.",
        ) from None


def write(data_dir: Path, access: Access) -> None:
    write_private(
        data_dir / "access.json", msgspec.json.format(msgspec.json.encode(access)) + b"\n"
    )


def write_private(path: Path, content: bytes) -> None:
    """Replace a file whole, with one that only its owner could ever read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".new-", delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
    os.replace(draft.name, path)

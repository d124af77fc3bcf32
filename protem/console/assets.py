"""The stylesheets, scripts and icon. An address names its content, so a browser may keep it."""

from hashlib import sha256
from importlib.resources import files

from fastapi import APIRouter, Response

from protem.domain.errors import NotFound

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_CONTENT = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}
_VERSION = sha256(b"".join(_CONTENT[name] for name in sorted(_CONTENT))).hexdigest()[:12]

router = APIRouter()


def url_of(name: str) -> str:
    return f"/assets/{_VERSION}/{name}"


@router.get("/assets/{version}/{name}")
async def asset(version: str, name: str) -> Response:
    if name not in _CONTENT:
        raise NotFound("not_found", "The console has no such file. Reload the page.")
    # During an upgrade a replica may be asked for another version's file.
    keep = "public, max-age=31536000, immutable" if version == _VERSION else "no-store"
    headers = {"Cache-Control": keep, "X-Content-Type-Options": "nosniff"}
    return Response(_CONTENT[name], headers=headers, media_type=_TYPES[name.rpartition(".")[2]])

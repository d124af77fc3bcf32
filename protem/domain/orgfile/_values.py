"""Single values as people type them. Each check gives the kept form, or raises ValueError."""

import re
from typing import Any
from urllib.parse import urlsplit

from protem.domain.errors import Forbidden
from protem.domain.orgfile._problems import shown
from protem.domain.resources import decode_path
from protem.domain.routes import PLACEHOLDER
from protem.domain.text import person_name, visible

MAX_NAME = 256
MAX_TEXT = 2048

_ADDRESSABLE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_SCOPE = re.compile(r"[\w./@+=#-]+(?::[\w./@+=#-]+)*(?::\*)?")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Persian and Indic names, and emoji, cannot be written without these.
_JOINERS = re.compile(r"(?<=[^\x00-\x7f])[\u200c\u200d\ufe0f]")
_NOT_FOR_SECRETS = re.compile(
    r"host|connection|upgrade|te|trailer|keep-alive|transfer-encoding|content-length"
    r"|x-(?:palonexus|protem)-.*",
    re.IGNORECASE,
)


def text(typed: str) -> str:
    if len(typed) > MAX_TEXT:
        raise ValueError(f"this is longer than {MAX_TEXT:,} characters; shorten it")
    if visible(typed) != typed:
        code = next(ord(char) for char in typed if visible(char) != char)
        raise ValueError(f"this holds the invisible character U+{code:04X}; type it again")
    return typed


def name(typed: str) -> str:
    kept = text(typed.strip())
    if not kept:
        raise ValueError("this is empty; give a value or remove it")
    if len(kept) > MAX_NAME:
        raise ValueError(f"this is longer than {MAX_NAME} characters; shorten it")
    return kept


def display_name(typed: str) -> str:
    kept = " ".join(typed.split())
    name(_JOINERS.sub(".", kept))
    return kept


def person(typed: str) -> str:
    kept = name(person_name(typed))
    if "  " in kept:
        raise ValueError(f"{shown(kept)} has two spaces in a row; leave one")
    if "," in kept or ";" in kept or " - " in kept:
        raise ValueError(f"{shown(kept)} reads as several names; give each its own entry")
    return kept


def word(typed: str) -> str:
    kept = name(typed)
    if " " in kept or "," in kept:
        raise ValueError(
            f"{shown(kept)} holds a space or a comma; use - in a name, and write a list as [a, b]"
        )
    return kept


def header_word(typed: str) -> str:
    kept = word(typed)
    if not kept.isascii():
        raise ValueError(f"{shown(kept)} is sent in a header; write it in ASCII")
    return kept


def addressable(typed: str) -> str:
    kept = word(typed)
    if not _ADDRESSABLE.fullmatch(kept):
        raise ValueError(
            f"{shown(kept)} is used in URLs and headers; start it with an ASCII letter or digit, "
            "and use only those, '.', '_' and '-'"
        )
    return kept


def held_scope(typed: str) -> str:
    kept = word(typed)
    if "*" in kept.removesuffix(":*"):
        raise ValueError(f"{shown(kept)} has a misplaced *; it may only end a scope, as in logs:*")
    if not _SCOPE.fullmatch(kept):
        raise ValueError(f"{shown(kept)} is not a scope; join words with colons, as in logs:read")
    return kept


def scope(typed: str) -> str:
    kept = held_scope(typed)
    if kept.endswith("*"):
        raise ValueError(f"{shown(kept)} has a *, which is for people and roles; name one scope")
    return kept


def number(typed: Any) -> Any:
    if isinstance(typed, str):
        if not re.fullmatch(r"0|[1-9][0-9]{0,15}", typed.strip()):
            raise ValueError(
                f"{shown(typed)} is not a plain whole number; "
                "write digits only, with no leading zero, separator or unit"
            )
        return int(typed)
    return typed


def template(typed: str) -> str:
    kept = text(typed.strip())
    if not kept.startswith("/"):
        raise ValueError("this must start with /, as in /runbooks/{name}, with no service or host")
    if re.search(r"[%?#*]", kept):
        raise ValueError(
            f"{shown(kept)} holds %, ?, # or *; write the path decoded and with no query, "
            "using {name} for one segment or {name...} for the rest"
        )
    try:
        segments = decode_path(kept).split("/")
    except Forbidden as error:
        raise ValueError(f"{shown(kept)} can match no request. {error}") from None
    for segment in segments:
        if re.search(r"[{}]|^:|^<.*>$", segment) and not PLACEHOLDER.fullmatch(segment):
            raise ValueError(f"{shown(segment)} is no placeholder; make {{name}} a whole segment")
    if "...}/" in kept:
        raise ValueError("{name...} takes the rest of the path; put it last")
    return kept


# A secret may have been pasted into any of the values below, so no message repeats them.


def url(typed: str) -> str:
    kept = text(typed.strip())
    if "?" in kept or "#" in kept:
        raise ValueError("the URL may not have a query or a fragment; remove it")
    try:
        parts = urlsplit(kept)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in kept or "\\" in kept:
        raise ValueError("this is not an http or https URL; write it as https://host:port/path")
    if "@" in parts.netloc:
        raise ValueError("the URL may not hold credentials; name them under 'secret'")
    return kept


def variable(typed: str) -> str:
    kept = name(typed)
    if not _VARIABLE.fullmatch(kept):
        raise ValueError("give the name of an environment variable, as in API_TOKEN, with no $")
    if kept.upper().startswith("PROTEM_"):
        raise ValueError("PROTEM_* variables are Protem's own settings; choose another name")
    return kept


def header(typed: str) -> str:
    kept = name(typed)
    if not _ADDRESSABLE.fullmatch(kept):
        raise ValueError("give only the header's name, as in X-Api-Key")
    if _NOT_FOR_SECRETS.fullmatch(kept):
        raise ValueError("Protem sets this header itself; choose another")
    return "-".join(map(str.capitalize, kept.split("-")))


def prefix(typed: str) -> str:
    if not name(f"{typed}.").isascii() or typed[:1] == " " or typed[-1:].isalnum():
        raise ValueError(
            'give the ASCII text that goes before the secret, quoted with its space: "Token "'
        )
    return typed

"""A call's arguments: read strictly, and reduced to a digest that a grant can be bound to."""

import base64
import hashlib
import json
import math
import re
from typing import Any, NoReturn

import rfc8785

from protem.domain.errors import Invalid

MAX_DEPTH = 32
DIGEST = re.compile(r"[0-9a-f]{64}")

_REQUEST_KEYS = frozenset({"$query", "$body", "$bodyBase64"})


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object repeats a key")
    return members


def _finite(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _not_a_number(text)


def _not_a_number(text: str) -> NoReturn:
    raise ValueError(f"{text[:20]} is not a JSON number")


def parse_json(data: bytes | str) -> Any:
    """JSON that every reader would read the same way: no repeated key, NaN or Infinity."""
    try:
        return json.loads(
            data, object_pairs_hook=_unique, parse_float=_finite, parse_constant=_not_a_number
        )
    except RecursionError:
        raise Invalid("invalid_json", "The JSON is nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise Invalid("invalid_json", f"This is not valid JSON: {error}.") from None


def canonical(arguments: object, max_depth: int = MAX_DEPTH) -> str:
    """The RFC 8785 form, in which key order and spacing make no difference."""
    if not isinstance(arguments, dict):
        raise Invalid("invalid_arguments", "The arguments must be a JSON object.")
    level: list[Any] = [arguments]
    for _ in range(max_depth):
        level = [
            member
            for container in level
            for member in (container.values() if isinstance(container, dict) else container)
            if isinstance(member, dict | list | tuple)
        ]
        if not level:
            break
    else:
        raise Invalid("invalid_arguments", f"The arguments may nest {max_depth} levels at most.")
    try:
        return rfc8785.dumps(arguments).decode()
    except ValueError as error:
        raise Invalid(
            "invalid_arguments",
            f"The arguments have no exact JSON form ({error}). Send such a value as a string.",
        ) from None


def parse_canonical(text: str) -> dict[str, Any]:
    """Arguments that have this form again. RFC 8785 writes a large float with no exponent."""
    members: dict[str, Any] = json.loads(
        text, parse_int=lambda digits: int(digits) if abs(int(digits)) < 2**53 else float(digits)
    )
    return members


def digest_of_canonical(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def digest(arguments: object, max_depth: int = MAX_DEPTH) -> str:
    """The value of `X-Protem-Args-Digest` for these arguments."""
    return digest_of_canonical(canonical(arguments, max_depth))


def of_request(query: str, body: bytes) -> dict[str, Any]:
    """The arguments of an HTTP request, as the proxy and the resource gate see them.

    A body that is a JSON object gives its members. Any other body is bound byte for byte, as
    `$body` or `$bodyBase64`, so that it is never taken for "no arguments". The query is `$query`.
    """
    arguments = _of_body(body) if body else {}
    return {**arguments, "$query": query} if query else arguments


def _of_body(body: bytes) -> dict[str, Any]:
    try:
        text = body.decode()
    except UnicodeError:
        return {"$bodyBase64": base64.b64encode(body).decode()}
    try:
        members: dict[str, Any] = parse_json(text)
        canonical(members)
    except Invalid:
        return {"$body": text}
    return members if _REQUEST_KEYS.isdisjoint(members) else {"$body": text}

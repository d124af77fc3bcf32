"""Resources: `<service>:/<path>`, in the one form in which they are compared."""

import re
from urllib.parse import quote, unquote

from protem.domain.errors import Forbidden

# Each of these is read one way by some servers and another way by the rest.
_BAD_ESCAPE = re.compile(r"%(?:2[fF5]|(?![0-9a-fA-F]{2}))")
_BAD_PATH = re.compile(r"[\\;\x00-\x1f\x7f-\x9f\ud800-\udfff]|/\.{0,2}(?:/|\Z)")


def _invalid(cause: str) -> Forbidden:
    return Forbidden("invalid_resource", f"The resource {cause}.")


def decode_path(path: str) -> str:
    """`path`, percent-decoded once. The result holds no `%`, so decoding it again is harmless."""
    if not path.startswith("/"):
        raise _invalid("must look like <service>:/<path>")
    if "%" in path:
        if _BAD_ESCAPE.search(path):
            raise _invalid("may not hold an encoded slash or a percent sign")
        try:
            path = unquote(path, errors="strict")
        except UnicodeError:
            raise _invalid("must be valid UTF-8") from None
    if _BAD_PATH.search(path):
        raise _invalid(
            "may not hold a dot segment, an empty segment, a backslash, a semicolon "
            "or a control character"
        )
    return path


def encode_path(path: str) -> str:
    """A decoded path or resource, made safe for a URL or a header."""
    return quote(path, safe="/:@!$&'()*+,=")


def service_of(resource: str) -> str:
    return resource.partition(":")[0]


def normalise(resource: str, service: str) -> str:
    """The comparable form of a call's resource, which must belong to `service`."""
    named, _, path = resource.partition(":")
    if named != service:
        raise _invalid(f"must begin with {service}:/")
    return f"{service}:{decode_path(path)}"


def normalise_pattern(resource: str, service: str) -> str:
    """The comparable form of a grant's resource, which may end in `/*`."""
    pattern = normalise(resource, service)
    if is_glob(pattern) and not resource.endswith("/*"):
        raise _invalid("ends in an encoded *; write /* if you mean everything below it")
    return pattern


def is_glob(pattern: str) -> bool:
    return pattern.endswith("/*")


def covers(pattern: str, resource: str) -> bool:
    """Whether a grant's resource takes in a call's, or a narrower grant's. Both are normalised."""
    return pattern == resource or (pattern.endswith("/*") and resource.startswith(pattern[:-1]))

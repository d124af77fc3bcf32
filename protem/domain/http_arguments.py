"""Whether a service would read a request's arguments as an approver did."""

import re

from protem.domain import arguments

_JSON = re.compile(r"application/([^;,\s]+\+)?json")
_OTHER_CHARSET = re.compile(r'charset(?!="?(utf-8|us-ascii)"?\s*(;|$))')


def is_encoded(content_type: str, encoding: str) -> bool:
    """Whether a service would turn a body into something else before it read it."""
    compressed = encoding.lower() not in ("", "identity")
    return compressed or _OTHER_CHARSET.search(content_type.lower()) is not None


def digest_as_read(query: str, body: bytes, content_type: str, encoding: str) -> str | None:
    """What a grant may be bound to. None where the headers give the bytes another meaning."""
    found = arguments.of_request(query, body)
    content_type = content_type.lower()
    media_type = content_type.partition(";")[0].strip()
    if not body:
        same = True
    elif is_encoded(content_type, encoding):
        same = False
    elif found.keys().isdisjoint(("$body", "$bodyBase64")):
        # Read as a form, `{"note": "&replicas=300&"}` has other arguments. A comma joins two types.
        same = _JSON.fullmatch(media_type) is not None and "," not in content_type
    else:
        # The boundary, which no grant names, says where the parts of the same bytes begin.
        same = "multipart/" not in content_type
    return arguments.digest(found) if same else None

"""Naming one resource from values that someone else chose."""

from protem.domain import resources
from protem.domain.errors import Forbidden
from protem.domain.text import visible


def resource(service: str, *segments: str) -> str:
    """`<service>:/<segment>/…`. Refuses a value that would name a glob or another resource."""
    for segment in segments:
        if segment == "*" or "/" in segment or "%" in segment:
            raise Forbidden(
                "invalid_resource",
                f"'{visible(segment[:80])}' cannot be one part of a resource's path. "
                "Give a name that is not *, and has no slash or percent sign.",
            )
    return resources.normalise(f"{service}:/{'/'.join(segments)}", service)

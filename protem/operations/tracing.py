"""Traces, sent wherever the standard `OTEL_` variables say. Without an endpoint there are none."""

import os
from contextlib import AbstractContextManager, nullcontext
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.context import Context

from protem.domain.errors import Invalid

_OFF = nullcontext()
_tracer: trace.Tracer | None = None


def start() -> None:
    """FastAPI traces its routes as soon as there is a global provider."""
    global _tracer
    endpoint = _otlp("ENDPOINT")
    exporter = os.environ.get("OTEL_TRACES_EXPORTER") or "otlp"
    if not endpoint or exporter == "none" or os.getenv("OTEL_SDK_DISABLED", "").lower() == "true":
        return
    if (
        exporter != "otlp"
        or _otlp("PROTOCOL") not in (None, "http/protobuf")
        or urlsplit(endpoint).scheme not in ("http", "https")
    ):
        raise Invalid(
            "invalid_setting",
            "Protem sends traces as OTLP over HTTP only. Give OTEL_EXPORTER_OTLP_ENDPOINT an http "
            "or https URL, and unset OTEL_EXPORTER_OTLP_PROTOCOL and OTEL_TRACES_EXPORTER.",
        )
    from protem.operations.trace_export import provider

    trace.set_tracer_provider(provider())
    _tracer = trace.get_tracer("protem")


def _otlp(name: str) -> str | None:
    given = (os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}{name}") for signal in ("TRACES_", ""))
    return next(filter(None, given), None)


def batch(calls: int) -> AbstractContextManager[object]:
    """A trace of its own, since a batch of decisions belongs to none of its callers."""
    if _tracer is None:
        return _OFF
    return _tracer.start_as_current_span("protem.decide", Context(), attributes={"calls": calls})

"""What leaves in a span. Only what is listed here does, so nothing that a caller wrote can."""

from collections.abc import Sequence
from importlib.metadata import version

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.trace import Status

# Other libraries put what they were asked for into a span's very name.
_SCOPES = ("fastapi", "protem")
# Not `url.path` or `url.query`, where sign-in links and OIDC codes travel.
_ATTRIBUTES = (
    "calls",
    "code.function.name",
    "error.type",
    "http.request.method",
    "http.response.status_code",
    "http.route",
    "network.protocol.version",
    "url.scheme",
)


class _Scrubbing(SpanExporter):
    def __init__(self) -> None:
        self._otlp: SpanExporter = OTLPSpanExporter()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        ours = (s for s in spans if getattr(s.instrumentation_scope, "name", None) in _SCOPES)
        return self._otlp.export([_scrubbed(span) for span in ours])

    def shutdown(self) -> None:
        self._otlp.shutdown()


def _scrubbed(span: ReadableSpan) -> ReadableSpan:
    """Events and the status's description are left out, as they quote exceptions."""
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        {name: value for name, value in (span.attributes or {}).items() if name in _ATTRIBUTES},
        kind=span.kind,
        status=Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def provider() -> TracerProvider:
    """It sends what it still holds when the process exits."""
    ours = Resource.create({"service.name": "protem", "service.version": version("protem")})
    made = TracerProvider(resource=ours.merge(OTELResourceDetector().detect()))
    made.add_span_processor(BatchSpanProcessor(_Scrubbing()))
    return made

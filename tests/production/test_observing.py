"""Metrics, logs and traces: what they say, and what they never do."""

import json
import logging
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from protem.local.logs import Formatter
from protem.local.ports import pick_port
from tests.support.api import ok, refusal
from tests.support.cast import ADMIN, AUDITOR, LOGS, MAYA, OPERATOR, TRIAGE
from tests.support.programs import need
from tests.support.stack import Cluster
from tests.support.waiting import eventually

PRIVATE = "kept-out-of-telemetry"
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(
            (self.path, self.rfile.read(int(self.headers["content-length"])))
        )
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def observed(tmp_path_factory, temporal):
    """`serve` and `worker` on SQLite, as talkative as they can be."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        receiver.received = []
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        cluster = Cluster(
            tmp_path_factory.mktemp("observed"),
            temporal,
            log_format="json",
            log_level="debug",
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{receiver.server_port}",
            OTEL_SERVICE_NAME="protem-under-test",
            OTEL_BSP_SCHEDULE_DELAY=50,
        )
        cluster.received = receiver.received
        for process in (cluster.server, cluster.worker):
            process.env["PROTEM_METRICS_PORT"] = str(pick_port(0))
        with cluster:
            yield cluster
        receiver.shutdown()


def samples(response):
    assert response.status_code == 200, response.text
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


def scraped(process):
    url = f"http://127.0.0.1:{process.env['PROTEM_METRICS_PORT']}/metrics"
    return samples(httpx2.get(url, trust_env=False, timeout=60))


def test_metrics_on_the_api_port_are_for_operators_and_auditors(api):
    assert refusal(api.http.get("/metrics")) == (401, "unauthenticated")
    for who in (TRIAGE, MAYA, ADMIN):
        assert api.get(who, "/metrics").status_code == 403
    api.pending("counted")
    for who in (OPERATOR, AUDITOR):
        assert samples(api.get(who, "/metrics"))["protem_pending_requests",] == 1


def test_metrics_follow_a_delegation_and_name_no_agent_or_task(observed, task):
    before = scraped(observed.server)
    d = observed.pending(task)
    observed.authz(task)
    eventually(lambda: scraped(observed.worker)["protem_oldest_pending_seconds",] > 0)
    ok(observed.approve(d))
    observed.show(d, wait=60)
    observed.authz(task)

    after = scraped(observed.server)
    for name, *labels in [
        ("protem_decisions_total", "allow"),
        ("protem_decisions_total", "needs_approval"),
        ("protem_live_grants",),
    ]:
        assert after[name, *labels] - before[name, *labels] == 1
    assert after["protem_decision_seconds_count",] > before["protem_decision_seconds_count",]
    assert scraped(observed.worker)["protem_time_to_approve_seconds_count",] >= 1
    eventually(lambda: scraped(observed.worker)["protem_last_sweep_timestamp_seconds",])
    assert not {task, TRIAGE} & {part for key in after for part in key}


def test_sweep_lag_grows_while_no_worker_runs(pair, task):
    def lag():
        return samples(pair.get(OPERATOR, "/metrics"))["protem_sweep_lag_seconds",]

    pair.worker.freeze()
    try:
        eventually(lambda: pair.request(task).is_success)
        eventually(lambda: lag() > 0.2)
    finally:
        pair.worker.thaw()
    eventually(lambda: lag() == 0)


def test_while_the_database_is_away_a_replica_says_so_and_allows_nothing(pair, task):
    server, _, name = pair.database_url.rpartition("/")

    def as_owner(statement):
        subprocess.run([need("psql"), "-X", f"{server}/postgres", "-c", statement], check=True)

    replica = pair.other
    pair.grant(task)
    assert replica.authz(task).status_code == 200
    as_owner(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    try:
        as_owner(
            f"SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname='{name}'"
        )
        assert replica.authz(task).status_code == 503
        assert [replica.http.get(path).status_code for path in ("/healthz", "/readyz")] == [
            200,
            503,
        ]
        now = scraped(replica.process)
        assert (now["protem_store_up",], ("protem_live_grants",) in now) == (0, False)
        assert now["protem_turned_away_total", "unavailable"] >= 1
    finally:
        as_owner(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    eventually(lambda: replica.authz(task).status_code == 200)


def test_the_manual_lists_every_metric(observed):
    page = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    text = observed.get(OPERATOR, "/metrics").text
    served = set(re.findall(r"^# TYPE (protem_\w+)(?<!_created) ", text, re.MULTILINE))
    assert served == set(re.findall(r"^\| `(protem_\w+)", page, re.MULTILINE))


def spans(observed):
    found = []
    for path, body in list(observed.received):
        assert path == "/v1/traces"
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            names = {a.key: a.value.string_value for a in group.resource.attributes}
            assert names["service.name"] == "protem-under-test"
            found += [span for scope in group.scope_spans for span in scope.spans]
    return found


def test_logs_and_spans_say_what_happened_and_nothing_that_was_sent(observed, task):
    http = observed.http
    link = ok(observed.post(MAYA, "/v1/links", name=MAYA))["url"]
    http.get(link)
    http.get(f"/signin/oidc/callback?code={PRIVATE}&state={PRIVATE}")
    http.get(f"/{PRIVATE}", headers={"Authorization": f"Bearer {PRIVATE}", "Host": PRIVATE})
    d = observed.pending(task, reason=PRIVATE, arguments={PRIVATE: PRIVATE})
    ok(observed.deny(d, reason=PRIVATE))
    assert observed.request(task, ttlSeconds=PRIVATE).status_code == 422
    observed.send(TRIAGE, "POST", "/v1/delegations/request", content=f'{{"{PRIVATE}')
    observed.get(TRIAGE, "/v1/delegations", task=PRIVATE)
    # Nothing serves the sample's upstreams here, so this one fails on its way out.
    observed.send(
        TRIAGE, "POST", f"/proxy/access-broker/invoke?q={PRIVATE}", {"X-Palonexus-Task": task}
    )
    observed.authz(task, **LOGS)
    observed.send(MAYA, "GET", "/v1/whoami", {"traceparent": f"00-{TRACE_ID}-{'1' * 16}-01"})

    def joined_the_callers_trace():
        return "GET /v1/whoami" in {s.name for s in spans(observed) if s.trace_id.hex() == TRACE_ID}

    eventually(joined_the_callers_trace)
    names = {span.name for span in spans(observed)}
    assert {"protem.decide", "POST /v1/delegations/{id}/deny"} <= names

    logs = observed.server.output() + observed.worker.output()
    entries = [json.loads(line) for line in logs.splitlines()]
    assert all({"time", "level", "logger", "message"} <= entry.keys() for entry in entries)
    told = logs + b"".join(body for _, body in observed.received).decode("latin-1")
    secrets = [PRIVATE, link[-30:], *observed.tokens.values()]
    assert [secret for secret in secrets if secret in told] == []


@pytest.mark.parametrize("as_json", [True, False])
def test_a_log_line_hides_what_a_library_quotes(as_json):
    try:
        try:
            int(PRIVATE)
        except ValueError as cause:
            raise RuntimeError(PRIVATE) from cause
    except RuntimeError as error:
        quoted = f"GET https://u:{PRIVATE}@host/cb?code={PRIVATE} as ptm_{PRIVATE}\n\x1b[2J"
        record = logging.makeLogRecord({"msg": quoted, "exc_info": (RuntimeError, error, None)})
    record.levelname = "ERROR"
    line = Formatter(as_json=as_json).format(record)
    assert not any(hidden in line for hidden in (PRIVATE, "\x1b"))
    assert all(kept in line for kept in ("host/cb", "ValueError", "RuntimeError", __file__))

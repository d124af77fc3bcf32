"""Settings at the start: the wrong ones, and TLS in both directions."""

import re
import ssl
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest
from temporalio.service import RPCError

from protem.credentials.keys import SigningKey
from protem.domain.errors import Invalid
from protem.local.ports import is_free, pick_port
from protem.local.tether import Tethered
from protem.operations import temporal as protem_temporal
from protem.operations import tracing
from protem.settings import Settings
from tests.production.certificates import self_signed
from tests.support.programs import need
from tests.support.stack import PROTEM
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("command", "setting", "says"),
    [
        ("serve", "ISSUER_KEY_FILE=other.jwk", "unknown_issuer_key"),
        ("worker", "ISSUER_KEY_FILE=other.jwk", "unknown_issuer_key"),
        ("serve", "RATE_LIMIT=many", "PROTEM_RATE_LIMIT"),
        ("serve", "TLS_CERT_FILE=missing.crt TLS_KEY_FILE=missing.key", "missing.crt"),
        ("serve", "METRICS_PORT={busy}", "PROTEM_METRICS_PORT"),
    ],
)
def test_a_mistake_is_told_in_one_line(pair, tmp_path, command, setting, says):
    SigningKey.generate().save(tmp_path / "other.jwk")
    given = (one.format(busy=pair.server.port).split("=") for one in setting.split())
    env = pair.env | {"PROTEM_PORT": str(pick_port(0)), "PROTEM_PUBLIC_URL": pair.url}
    done = pair.cli(command, env=env | {f"PROTEM_{k}": v for k, v in given}, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
    assert says in done.stderr


async def test_temporal_settings_are_checked_before_they_are_needed(tmp_path):
    (cert, key), (_, other_key) = self_signed(tmp_path, "one"), self_signed(tmp_path, "two")
    for settings, says in [
        ({"temporal_address": "https://temporal"}, "PROTEM_TEMPORAL_ADDRESS"),
        ({"temporal_tls_ca_file": tmp_path / "missing"}, "No such file"),
        ({"temporal_tls_ca_file": key}, "PROTEM_TEMPORAL_TLS_CA_FILE"),
        ({"temporal_tls_key_file": key}, "Set both"),
        ({"temporal_tls_cert_file": cert, "temporal_tls_key_file": other_key}, "mismatch"),
    ]:
        with pytest.raises(Invalid, match=says):
            await protem_temporal.connect(Settings(**settings), lazy=True)


def test_traces_over_grpc_are_refused_rather_than_lost(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    with pytest.raises(Invalid, match="over HTTP"):
        tracing.start()


def test_the_port_speaks_tls_and_nothing_else(pair, tmp_path, task):
    (cert, key), port = self_signed(tmp_path, "protem"), pick_port(0)
    settings = {"port": port, "public_url": pair.url, "tls_cert_file": cert, "tls_key_file": key}
    replica = pair.process("tls", [*PROTEM, "serve"], **settings).start()
    eventually(lambda: f"Serving at https://127.0.0.1:{port}" in replica.output(), 120)
    trusting = ssl.create_default_context(cafile=cert)
    with httpx2.Client(verify=trusting, trust_env=False, timeout=60) as client:
        answer = client.get(f"https://127.0.0.1:{port}/authz", headers=pair.authz_headers(task))
        assert answer.headers["x-palonexus-deny-reason"] == "no_delegation"
        with pytest.raises(httpx2.TransportError):
            client.get(f"http://127.0.0.1:{port}/healthz")
    assert replica.stop() == 0


NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
  uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl http2;
    ssl_certificate server.crt; ssl_certificate_key server.key;
    ssl_client_certificate client.crt; ssl_verify_client optional;
    location / {{
      set $known $ssl_client_verify;
      if ($http_authorization = "Bearer the-key") {{ set $known SUCCESS; }}
      if ($known != SUCCESS) {{ return 403; }}
      grpc_pass {temporal};
    }}
  }}
}}
"""


async def test_temporal_is_reached_with_a_client_certificate_or_an_api_key(temporal, tmp_path):
    """nginx stands in front of Temporal, and asks for one of the two as Temporal Cloud does."""
    (ca, _), (cert, key) = self_signed(tmp_path, "server"), self_signed(tmp_path, "client")
    port = pick_port(0)
    (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, temporal=temporal.address))

    async def works(**given):
        settings = Settings(temporal_address=f"127.0.0.1:{port}", **given)
        client = await protem_temporal.connect(settings, lazy=True)
        with suppress(RPCError, RuntimeError):
            await client.count_workflows()
            return True
        return False

    with Tethered([need("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]):
        eventually(lambda: not is_free(port))
        trust = {"temporal_tls_ca_file": ca}
        assert await works(**trust, temporal_tls_cert_file=cert, temporal_tls_key_file=key)
        assert await works(**trust, temporal_api_key="the-key")
        assert not await works(**trust, temporal_api_key="another")
        assert not await works(temporal_api_key="the-key")
    # The key is not sent to a server that has no TLS.
    port = int(temporal.address.rpartition(":")[2])
    assert await works()
    assert not await works(temporal_api_key="the-key")


def test_every_setting_is_in_the_reference_and_no_other():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    listed = set(re.findall(r"^\| `(?:PROTEM_|(?=EGRESS_))(\w+)`", page, re.MULTILINE))
    assert listed - {"URL", "TOKEN"} == {name.upper() for name in Settings.model_fields}

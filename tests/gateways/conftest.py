"""The three real gateways, on the shipped files, in front of a service that echoes requests."""

import http.client
import json
import socket
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from protem.local.ports import pick_port
from protem.local.tether import Tethered
from tests.support.cast import TRIAGE
from tests.support.programs import need
from tests.support.waiting import eventually

SHIPPED = Path(__file__).parents[2] / "deploy" / "gateways"
ARGUMENTS = {
    "nginx": ["-p", "{folder}", "-c", "{folder}/nginx.conf"],
    "caddy": ["run", "--config", "Caddyfile"],
    "traefik": ["--configFile", "traefik.yml"],
}


class Echo(BaseHTTPRequestHandler):
    def echo(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        seen = {
            "method": self.command,
            "uri": self.requestline.split(" ")[1],
            "headers": [(name.lower(), value) for name, value in self.headers.items()],
            "body": body.decode(),
        }
        self.server.seen.append(seen)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(seen).encode())

    do_GET = do_POST = do_DELETE = echo

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def reached(service):
    """The requests that got to the service during this test."""
    service.seen.clear()
    return service.seen


@dataclass
class Answer:
    status_code: int
    headers: http.client.HTTPMessage
    text: str


@dataclass
class Gateway:
    port: int
    tokens: dict

    def call(self, task, uri="/deployments/web/restart", *headers, method="POST", who=TRIAGE):
        """Sends the URI and headers byte for byte, as no HTTP library would."""
        lines = [f"{method} {uri} HTTP/1.1", "Host: deployments.example", "Content-Length: 2"]
        lines += [f"Authorization: Bearer {self.tokens[who]}"] if who else []
        lines += [f"X-Palonexus-Task: {task}"] if task else []
        with socket.create_connection(("127.0.0.1", self.port), 60) as connection:
            connection.sendall("\r\n".join([*lines, *headers, "", "{}"]).encode())
            with closing(http.client.HTTPResponse(connection)) as response:
                response.begin()
                return Answer(response.status, response.headers, response.read().decode())

    def is_routing(self):
        try:
            return self.call(None, who=None).status_code != 404
        except OSError:
            return False


@contextmanager
def running(name, folder, protem_address, service, tokens):
    program, port = need(name), pick_port(0)
    addresses = {
        "127.0.0.1:9191": protem_address,
        "127.0.0.1:8000": f"127.0.0.1:{service.server_port}",
        ":8080": f":{port}",
    }
    for file in SHIPPED.iterdir():
        text = file.read_text()
        for shipped, ours in addresses.items():
            text = text.replace(shipped, ours)
        (folder / file.name).write_text(text)
    command = [program, *(argument.format(folder=folder) for argument in ARGUMENTS[name])]
    log = folder / "log"
    with log.open("wb") as output:
        child = Tethered(command, cwd=folder, env={"HOME": folder}, stdout=output, stderr=output)
    gateway = Gateway(port, tokens)
    try:
        eventually(lambda: not child.running or gateway.is_routing())
        assert child.running, log.read_text()
        yield gateway
    finally:
        child.kill()


@pytest.fixture(scope="session", params=ARGUMENTS)
def program(request):
    return request.param


@pytest.fixture(scope="session")
def gateway(program, tmp_path_factory, _shared_up, service):
    address = _shared_up.url.removeprefix("http://")
    folder = tmp_path_factory.mktemp(program)
    with running(program, folder, address, service, _shared_up.tokens) as gateway:
        yield gateway


@pytest.fixture
def gateway_without_protem(program, tmp_path, up, service):
    # A port that is bound and not listening refuses connections, and nobody else can take it.
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{down.getsockname()[1]}"
        with running(program, tmp_path, address, service, up.tokens) as gateway:
            yield gateway

"""An upstream that notes each call and answers as it is told to, and an agent that calls it."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.support.api import ok
from tests.support.cast import MAYA, OPERATOR, TRIAGE
from tests.support.waiting import eventually

SECRET = "s3cret/of+the=upstream"
METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE")


@dataclass
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes = b""
    size: int = 0
    whole: bool = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _pieces(self):
        if self.headers["transfer-encoding"]:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
            return
        left = int(self.headers["content-length"] or 0)
        while left:
            piece = self.rfile.read1(min(left, 2**20))
            if not piece:
                raise ConnectionError
            left -= len(piece)
            yield piece

    def _serve(self):
        seen = Seen(self.command, self.path, self.headers)
        self.server.calls.append(seen)
        try:
            for piece in self._pieces():
                seen.size += len(piece)
                seen.body += piece if seen.size <= 2**20 else b""
            seen.whole = True
            self.server.answer(self)
        except (OSError, ValueError):
            self.close_connection = True
        finally:
            self.server.ended.set()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _serve

    def reply(self, status=200, headers=(), body=b"done"):
        """With `body=None` the answer is chunked, and `piece` sends each chunk."""
        framing = (
            ("Transfer-Encoding", "chunked") if body is None else ("Content-Length", len(body))
        )
        self.send_response(status)
        for name, value in (*headers, framing):
            self.send_header(name, value)
        self.end_headers()
        if body and self.command != "HEAD":
            self.wfile.write(body)

    def piece(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def wait_for_hang_up(self):
        self.rfile.read(1)
        self.close_connection = True

    def log_message(self, *_):
        pass


class Mock(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, secret_file):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.secret_file = secret_file
        secret_file.write_text(SECRET + "\n")
        self.calls = []
        self.answer = _Handler.reply
        self.ended = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def register(self, api, **changes):
        """Add it to the organisation as the regulated service `mock`."""
        routes = [{"method": method, "path": "/things/{rest...}"} for method in METHODS]
        action = {"scope": "deployments:write", "scenario": "devops-incident", "routes": routes}
        file = api.organisation()
        file["services"]["mock"] = {
            "dataClass": "regulated",
            "enforcedBy": "proxy",
            "upstream": {"url": f"{self.url}/base", "secret": {"file": str(self.secret_file)}},
            "actions": {"thing:use": action | changes.pop("action", {})},
        } | changes
        allowed = file["agents"][TRIAGE]["services"]
        file["agents"][TRIAGE]["services"] = sorted({*allowed, "mock"})
        ok(api.apply(file))


class Agent:
    """`triage-agent` in one task. A path is taken to be below `/proxy/mock` unless it says not."""

    def __init__(self, api, task):
        self.api, self.task = api, task
        self.headers = api.auth(TRIAGE) | {"X-Palonexus-Task": task}
        self._sockets = []
        self._threads = ThreadPoolExecutor(8)

    def close(self):
        for connection in self._sockets:
            connection.close()
        self._threads.shutdown(wait=False)

    @staticmethod
    def _target(path):
        return path if path.startswith("/proxy/") else f"/proxy/mock{path}"

    def call(self, path="/things/a", method="POST", headers=None, **options):
        headers = self.headers | (headers or {})
        # As `target`, the path is sent just as it was written.
        extensions = {"target": self._target(path).encode()}
        return self.api.http.request(method, "/", headers=headers, extensions=extensions, **options)

    def stream(self, path="/things/a"):
        return self.api.http.stream("GET", self._target(path), headers=self.headers)

    def open(self, path="/things/a", headers=None, body=b""):
        """A socket on which a POST has been sent, or only begun."""
        address = urlsplit(self.api.url)
        connection = socket.create_connection((address.hostname, address.port), timeout=90)
        self._sockets.append(connection)
        lines = "".join(f"{n}: {v}\r\n" for n, v in (self.headers | (headers or {})).items())
        head = f"POST {self._target(path)} HTTP/1.1\r\nHost: protem\r\n{lines}\r\n"
        connection.sendall(head.encode() + body)
        return connection

    def grant(self, resource="mock:/things/*", **terms):
        return self.api.grant(self.task, action="thing:use", resource=resource, **terms)

    def holds(self, **wanted):
        return ok(self.api.get(OPERATOR, "/v1/egress/requests", task=self.task, **wanted))["items"]

    def next_hold(self, known=()):
        return eventually(lambda: [h for h in self.holds() if h["id"] not in known])[0]

    def hold(self, *arguments, **options):
        """A call that is held: its entry in the queue, and its answer to come."""
        known = {h["id"] for h in self.holds()}
        answer = self._threads.submit(self.call, *arguments, **options)
        eventually(lambda: answer.done() or len(self.holds()) > len(known))
        assert len(self.holds()) > len(known), answer.result().text
        return self.next_hold(known), answer

    def approve(self, hold, who=MAYA, **body):
        return self.api.post(who, f"/v1/egress/requests/{hold['id']}/approve", **body)

    def deny(self, hold, who=MAYA, **body):
        return self.api.post(who, f"/v1/egress/requests/{hold['id']}/deny", **body)

    def outcomes(self):
        """The reason and status of each `upstream_answered`."""
        records = self.api.ledger(task=self.task, event="upstream_answered")
        return [(r.get("reason"), r["detail"].get("status")) for r in records]


def status_on(connection):
    return int(connection.makefile("rb").readline().split()[1])


def endless(to):
    to.reply(body=None)
    to.piece(b"first")
    to.wait_for_hang_up()


def assert_cut(pieces, mock):
    with pytest.raises(httpx2.TransportError) as raised:
        list(pieces)
    assert not isinstance(raised.value, httpx2.TimeoutException)
    assert mock.ended.wait(45)


def begun(answer):
    """The rest of a streaming answer, once its first piece has come."""
    pieces = answer.iter_raw()
    assert next(pieces) == b"first"
    return pieces

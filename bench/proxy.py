"""The egress proxy under `protem up`: its added latency, its memory, and `/authz` beside holds."""

import argparse
import http.client
import resource
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from bench.memory import resident_mib, sampling
from bench.workload import wait_for_workflows
from tests.proxy.mock import Agent, Mock
from tests.support.api import ok
from tests.support.cast import ETHAN, LOGS
from tests.support.stack import Up
from tests.support.waiting import eventually

_MIB = 2**20
_HOLDS_PER_AGENT = 50


def connect(url: str) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)


def milliseconds(connection: http.client.HTTPConnection, path: str, headers: dict) -> float:
    start = time.perf_counter()
    connection.request("GET", path, headers=headers)
    answer = connection.getresponse()
    body = answer.read()
    assert answer.status == 200, body
    return (time.perf_counter() - start) * 1000


def spread(times: list[float]) -> str:
    p99 = sorted(times)[len(times) * 99 // 100]
    return f"p50 {statistics.median(times):.2f} ms, p99 {p99:.2f} ms ({len(times)} calls)"


def latency(agent: Agent, mock: Mock, calls: int) -> None:
    direct, proxied = [], []
    with closing(connect(mock.url)) as upstream, closing(connect(agent.api.url)) as proxy:
        for _ in range(calls):
            direct.append(milliseconds(upstream, "/base/things/a", {}))
            proxied.append(milliseconds(proxy, "/proxy/mock/things/a", agent.headers))
    print(f"Direct:  {spread(direct)}\nProxied: {spread(proxied)}")
    print(f"Added:   {statistics.median(proxied) - statistics.median(direct):.2f} ms at p50")


def transfers(up: Up, agent: Agent, mock: Mock, mib: int) -> None:
    piece, reply = bytes(_MIB), mock.answer

    def pour(to) -> None:
        to.reply(body=None)
        for _ in range(mib):
            to.piece(piece)
        to.piece(b"")

    def download() -> int:
        mock.answer, size = pour, 0
        with agent.stream() as answer:
            for chunk in answer.iter_raw():
                # A reader that stalls shows whether the proxy waits for it or buffers.
                time.sleep(0 if size else 2)
                size += len(chunk)
        return size

    def upload() -> int:
        mock.answer = reply
        assert agent.call(content=(piece for _ in range(mib))).status_code == 200
        return mock.calls[-1].size

    for name, transfer in (("Response, with a 2 s stall", download), ("Upload", upload)):
        start = time.perf_counter()
        with sampling(lambda: resident_mib(up), 0.02) as memory:
            assert transfer() == mib * _MIB
        print(
            f"{name}: {mib} MiB in {time.perf_counter() - start:.1f} s; "
            f"resident {memory[0]:.0f} MiB before, {max(memory):.0f} MiB at most"
        )


def holds(up: Up, count: int) -> None:
    names = [f"bench-{n}" for n in range(-(-count // _HOLDS_PER_AGENT))]
    file = up.organisation()
    file["agents"] |= {name: {"owner": ETHAN, "services": ["mock"]} for name in names}
    ok(up.apply(file))
    for name in names:
        up.issue_token(name)
    callers = Agent(up, "bench-holds")

    def pending() -> int:
        return up.sql("SELECT count(*) FROM delegations WHERE status = 'pending'")[0][0]

    def arrive() -> None:
        for n in range(count):
            headers = up.auth(names[n % len(names)]) | {"Content-Length": 2}
            callers.open(f"/things/{n}", headers, b"{}")
        eventually(lambda: pending() == count, 300)

    def hang_up() -> None:
        callers.close()
        eventually(lambda: pending() == 0, 300)

    def stay() -> None:
        time.sleep(5)

    headers = up.authz_headers("bench", **LOGS)
    for name, phase in (
        ("no holds", stay),
        (f"{count} holds arrive", arrive),
        ("their workflows start", lambda: wait_for_workflows(up)),
        (f"{count} are held", stay),
        ("all hang up", hang_up),
    ):
        start = time.perf_counter()
        with (
            closing(connect(up.url)) as authz,
            sampling(lambda to=authz: milliseconds(to, "/authz", headers), 0.005) as times,
        ):
            phase()
        print(
            f"/authz, {name} ({time.perf_counter() - start:.1f} s): {spread(times)}; "
            f"resident {resident_mib(up):.0f} MiB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--mib", type=int, default=1024)
    parser.add_argument("--holds", type=int, default=1000)
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with (
        tempfile.TemporaryDirectory() as folder,
        Up(Path(folder), egress_approval_timeout=1200) as up,
        Mock(Path(folder) / "secret") as mock,
    ):
        mock.register(up)
        agent = Agent(up, "bench")
        agent.grant(ttlSeconds=3600)
        latency(agent, mock, options.calls)
        transfers(up, agent, mock, options.mib)
        holds(up, options.holds)


if __name__ == "__main__":
    main()

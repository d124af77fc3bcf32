"""A pytest plugin. Its fixture `protem_server` is a real Protem, for testing your own agents."""

# pytest loads this in every run, so the rest of Protem is imported only when a test asks for it.
from __future__ import annotations

import os
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

import protem

if TYPE_CHECKING:
    from protem.local.access import Access
    from protem.local.tether import Tethered

# The first start on a machine also installs Temporal.
_START_SECONDS = 300


class ProtemServer:
    """A running `protem up`, in which a test can act as anyone in the organisation."""

    def __init__(self, data_dir: Path, access: Access) -> None:
        self.data_dir = data_dir
        self.url = access.url
        self._tokens = dict(access.tokens)
        self._clients = ExitStack()
        self.admin = protem.Client(self.url, next(iter(access.tokens.values())))

    def token(self, name: str) -> str:
        """For a person, an agent or `service:<name>`."""
        from protem.domain.messages.identity import NewToken

        if name not in self._tokens:
            issued = self.admin.call("POST", "/v1/tokens", answer=NewToken, json={"name": name})
            self._tokens[name] = issued.token
        return self._tokens[name]

    def client(self, name: str) -> protem.Client:
        """A new one each time, so that code under test may close it."""
        return self._clients.enter_context(protem.Client(self.url, self.token(name)))

    def async_client(self, name: str) -> protem.AsyncClient:
        return protem.AsyncClient(self.url, self.token(name))

    def identity(self, agent: str) -> protem.SigningKey:
        """The agent's enrolled key. Take it before the agent asks for what it will present."""
        from protem.domain.messages.identity import Outcome
        from protem.sample import agent_key_file

        path = agent_key_file(self.data_dir, agent)
        if not path.exists():
            key = protem.SigningKey.generate()
            self.admin.call("PUT", f"/v1/agents/{agent}/key", answer=Outcome, json={"did": key.did})
            key.save(path)
        return protem.SigningKey.load(path)

    def new_task_id(self) -> str:
        """One that no other test has used, and so has no denied or revoked delegation."""
        return f"TEST-{uuid.uuid4().hex[:12]}"

    def clean_up(self) -> None:
        """Revoke every grant, withdraw every request, and close the clients."""
        from protem.domain.messages import Page
        from protem.domain.messages.identity import AgentView

        for agent in self.admin.call("GET", "/v1/agents", answer=Page[AgentView]).items:
            if agent.suspended:
                continue
            client = self.client(agent.name)
            for status in ("pending", "approved"):
                while found := client.list(status=status, actor_name=agent.name).items:
                    for d in found:
                        client.revoke(d.id, reason="The test ended.")
        self._clients.close()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("protem_org", "The organisation file for protem_server. The sample by default.")


@pytest.fixture(scope="session")
def protem_org(pytestconfig: pytest.Config) -> Path | None:
    """The organisation file for `protem_server`, or None for the sample."""
    named: str = pytestconfig.getini("protem_org")
    return pytestconfig.rootpath / named if named else None


@pytest.fixture(scope="session")
def _protem_up(
    protem_org: Path | None, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[ProtemServer]:
    from protem.local.tether import Tethered

    folder = tmp_path_factory.mktemp("protem")
    data_dir, log = folder / "data", folder / "protem.log"
    chosen = ["--org", str(protem_org)] if protem_org else ["--sample"]
    command = [sys.executable, "-P", "-m", "protem", "up", *chosen, "--port", "0"]
    # A developer's own settings could point it at a real database, or at real people's pagers.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PROTEM_")}
    env["PROTEM_DATA_DIR"] = str(data_dir)
    with ExitStack() as stack:
        output = stack.enter_context(log.open("wb"))
        child = stack.enter_context(Tethered(command, env=env, stdout=output, stderr=output))
        server = ProtemServer(data_dir, _once_ready(child, data_dir, log))
        stack.enter_context(server.admin)
        yield server


def _once_ready(child: Tethered, data_dir: Path, log: Path) -> Access:
    import httpx2

    from protem.local import access

    give_up = time.monotonic() + _START_SECONDS
    with httpx2.Client(trust_env=False) as http:
        while child.running and time.monotonic() < give_up:
            local = access.read(data_dir)
            with suppress(httpx2.TransportError):
                if local and http.get(f"{local.url}/readyz").is_success:
                    return local
            time.sleep(0.05)
    pytest.fail(f"`protem up` did not start:\n{log.read_text()}", pytrace=False)


@pytest.fixture
def protem_server(
    _protem_up: ProtemServer, monkeypatch: pytest.MonkeyPatch
) -> Iterator[ProtemServer]:
    """A real Protem, started once. `PROTEM_URL` names it, and each test's delegations are ended."""
    monkeypatch.setenv("PROTEM_URL", _protem_up.url)
    monkeypatch.delenv("PROTEM_TOKEN", raising=False)
    yield _protem_up
    _protem_up.clean_up()

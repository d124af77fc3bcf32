import pytest

from tests.proxy.mock import Agent, Mock


@pytest.fixture
def mock(tmp_path):
    with Mock(tmp_path / "secret") as mock:
        yield mock


@pytest.fixture
def agent_of(mock, task):
    """Registers the mock with a Protem, and gives an agent that calls through it."""
    agents = []

    def make(api, **changes):
        mock.register(api, **changes)
        agents.append(Agent(api, task))
        return agents[-1]

    yield make
    for agent in agents:
        agent.close()


@pytest.fixture
def agent(up, agent_of):
    return agent_of(up)

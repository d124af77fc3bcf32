from contextlib import ExitStack

import pytest

from protem.domain.errors import TooMany
from protem.proxy.http.connection import Room


def test_held_bodies_are_bounded_for_each_agent_and_in_all():
    room = Room(100)
    with ExitStack() as held:
        held.enter_context(room.take("a", 20))
        with pytest.raises(TooMany):
            held.enter_context(room.take("a", 6))
        for agent in "bcde":
            held.enter_context(room.take(agent, 20))
        with pytest.raises(TooMany):
            held.enter_context(room.take("f", 1))
    with room.take("a", 100):
        pass

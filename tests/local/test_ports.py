import socket

import pytest

from protem.domain.errors import Invalid
from protem.local.ports import is_free, pick_port


def test_the_preferred_port_is_taken_when_it_is_free():
    port = pick_port(0)
    assert pick_port(port) == port


def test_a_busy_port_gives_way_to_one_that_can_be_bound():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        taken = busy.getsockname()[1]
        assert not is_free(taken)
        port = pick_port(taken)
        assert port != taken
        socket.create_server(("127.0.0.1", port)).close()


def test_a_port_with_only_closed_connections_is_free():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)):
            listener.accept()[0].close()
    assert pick_port(port) == port


def test_ports_picked_but_not_yet_bound_are_not_handed_out_twice():
    # Without the reservation, this many picks would repeat one more than 99 times in 100.
    assert len({pick_port(0) for _ in range(400)}) == 400


@pytest.mark.parametrize("port", [-1, 65536])
def test_a_number_that_is_no_port_is_refused(port):
    with pytest.raises(Invalid, match="not a port"):
        pick_port(port)

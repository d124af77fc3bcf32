"""Choose the ports that local servers listen on."""

import socket
import sys

from protem.domain.errors import Invalid

LOOPBACK = "127.0.0.1"


def is_free(port: int, host: str = LOOPBACK) -> bool:
    """Whether a server could listen there now. Connections in TIME_WAIT do not count."""
    if not 0 <= port <= 65535:
        raise Invalid("invalid_port", f"{port} is not a port. Use 1 to 65535, or 0 for any.")
    # BSD lets a socket bind one address while another program listens on all of them.
    for address in [host] if sys.platform == "linux" else [host, ""]:
        with socket.socket(_family(host)) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind((address, port))
            except OSError:
                return False
    return True


def pick_port(preferred: int, host: str = LOOPBACK) -> int:
    """`preferred` if it is free, else any free port. 0 means any.

    Two processes may both find the preferred port free: the one that fails to bind picks again.
    """
    return preferred if preferred and is_free(preferred, host) else _reserve(host)


def _reserve(host: str) -> int:
    """Leave a new port in TIME_WAIT, so that for a minute the kernel gives it to nobody else.

    A server that sets SO_REUSEADDR, as nearly all do, can still bind it.
    """
    with socket.create_server((host, 0), family=_family(host)) as listener:
        port: int = listener.getsockname()[1]
        with socket.create_connection((host, port)):
            # TIME_WAIT falls on the side that closes first.
            listener.accept()[0].close()
    return port


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET

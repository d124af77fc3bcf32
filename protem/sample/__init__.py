"""The sample organisation."""

from importlib.resources import files

UPSTREAMS_URL = "http://127.0.0.1:9192"


def organisation(upstreams_url: str = UPSTREAMS_URL) -> bytes:
    """The sample organisation file, with its upstreams under `upstreams_url`."""
    file = files(__name__).joinpath("organisation.yaml").read_bytes()
    return file.replace(UPSTREAMS_URL.encode(), upstreams_url.rstrip("/").encode())

"""The sample organisation."""

from importlib.resources import files
from pathlib import Path

UPSTREAMS_URL = "http://127.0.0.1:9192"


def organisation(upstreams_url: str = UPSTREAMS_URL) -> bytes:
    """The sample organisation file, with its upstreams under `upstreams_url`."""
    file = files(__name__).joinpath("organisation.yaml").read_bytes()
    return file.replace(UPSTREAMS_URL.encode(), upstreams_url.rstrip("/").encode())


def agent_key_file(data_dir: Path, agent: str) -> Path:
    """The private key that `--sample` made for one of its agents."""
    return data_dir / "agents" / f"{agent}.jwk"


def secret_file(data_dir: Path, service: str) -> Path:
    """The secret that one of the sample's upstreams demands."""
    return data_dir / "secrets" / service

import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import platformdirs
import pytest

from protem.domain.errors import Unavailable
from protem.local.temporal_binary import find_temporal


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, on a machine with no `temporal` on PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / name)
    yield tmp_path / "protem"
    # The program is over 500 MB, and pytest keeps the folders of its last runs.
    shutil.rmtree(tmp_path)


def test_the_program_on_path_comes_first(cache, tmp_path):
    (tmp_path / "temporal").touch(mode=0o755)
    assert find_temporal(pytest.fail) == tmp_path / "temporal"
    assert not cache.exists()


def test_after_an_interrupted_install_two_at_once_download_one_working_program(cache):
    leftover = cache / "temporal.partial" / "bin" / "temporal"
    leftover.parent.mkdir(parents=True)
    leftover.write_text("half a program")

    messages = []
    with ThreadPoolExecutor(2) as threads:
        (binary,) = set(threads.map(find_temporal, [messages.append] * 2))

    assert subprocess.check_output([binary, "--version"]).startswith(b"temporal version")
    assert messages[0].startswith("Installing Temporal")
    downloads = [message for message in messages if message.startswith("Downloaded")]
    assert len(downloads) == len(set(downloads))
    assert not leftover.exists()
    assert find_temporal(pytest.fail) == binary


def test_a_failed_download_says_how_to_install_by_hand(cache, monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        for name in ("https_proxy", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{refusing.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with pytest.raises(Unavailable, match="brew install temporal"):
            find_temporal(print)
    assert not (cache / "temporal").exists()

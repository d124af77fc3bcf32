"""Find the `temporal` program, and install it once where there is none."""

import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from protem.domain.errors import ProtemError, Unavailable
from protem.local.locks import exclusive
from protem.local.tether import Tethered

_BY_HAND = (
    "Install it by hand so that `temporal` is on PATH: `brew install temporal`, "
    "`conda install -c conda-forge temporalio-cli`, or see https://docs.temporal.io/cli"
)


def find_temporal(progress: Callable[[str], None]) -> Path:
    """The `temporal` on PATH, else the one in the user's cache, which is installed on first use."""
    if on_path := shutil.which("temporal"):
        return Path(on_path).absolute()
    home = platformdirs.user_cache_path("protem") / "temporal"
    binary = home / "bin" / "temporal"
    if binary.exists():
        return binary

    on_linux_x86 = (sys.platform, platform.machine()) == ("linux", "x86_64")
    source = "conda-forge" if on_linux_x86 else "temporal.io"
    progress(f"Installing Temporal from {source} into {home} (first run only)")
    try:
        with exclusive(
            home.with_suffix(".lock"),
            patience=1800,
            refusal="Another process has been installing it for half an hour.",
        ) as lock:
            if not binary.exists():
                _install(source, home, lock, progress)
    except (OSError, ProtemError) as error:
        raise Unavailable(
            "temporal_missing", f"Could not install Temporal from {source}: {error}\n{_BY_HAND}"
        ) from error
    progress("Temporal is installed")
    return binary


def _install(source: str, home: Path, lock: int, progress: Callable[[str], None]) -> None:
    """Install beside `home` and rename, so that an interrupted install is never taken for one."""
    partial = home.with_suffix(".partial")
    for leftover in (partial, home):
        shutil.rmtree(leftover, ignore_errors=True)
    partial.mkdir()
    # -P keeps the user's working folder, which may hold any code, off the import path.
    command = [sys.executable, "-P", "-m", "protem.local.temporal_install", source, str(partial)]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        Tethered(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, pass_fds=[lock]
        ) as installer,
    ):
        process = installer.process
        assert process.stdout is not None
        with process.stdout as lines:
            for line in lines:
                progress(line.rstrip())
        if status := process.wait():
            errors.seek(0)
            raise ChildProcessError(errors.read().strip() or f"the installer ended with {status}")
    partial.rename(home)

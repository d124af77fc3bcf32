"""Fetch the Temporal binary. Run as a child process: `python -m … SOURCE FOLDER`.

It leaves FOLDER/bin/temporal, prints progress on stdout and the cause of a failure on stderr.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path


class _Progress:
    """Reports each quarter of a large download."""

    def __init__(self) -> None:
        self._quarters: dict[int, int] = {}

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        if total and total > 10_000_000:
            quarter = 4 * progress // total
            if quarter > self._quarters.get(download_idx, 0):
                self._quarters[download_idx] = quarter
                print(f"Downloaded {progress // 10**6} of {total // 10**6} MB", flush=True)


async def _from_conda_forge(folder: Path, scratch: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        ["temporalio-cli"],
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        folder,
        cache_dir=scratch / "packages",
        execute_link_scripts=False,
        show_progress=False,
        reporter=_Progress(),  # type: ignore[arg-type]
    )


async def _from_sdk(folder: Path, scratch: Path) -> None:
    from temporalio.testing import WorkflowEnvironment

    # The SDK downloads only on its way to starting a server.
    environment = await WorkflowEnvironment.start_local(download_dest_dir=str(scratch))
    await environment.shutdown()
    (name,) = os.listdir(scratch)
    (folder / "bin").mkdir()
    (scratch / name).rename(folder / "bin" / "temporal")


def _main(source: str, folder: Path) -> int:
    fetch = {"conda-forge": _from_conda_forge, "temporal.io": _from_sdk}[source]
    try:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            asyncio.run(fetch(folder, Path(scratch)))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # py-rattler's threads can crash the interpreter while it shuts down.
    os._exit(_main(sys.argv[1], Path(sys.argv[2])))

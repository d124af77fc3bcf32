"""A `protem up --sample` in a temporary folder, gone again when the demo ends."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from protem import Client
from protem.domain.errors import Unavailable
from protem.local import access
from protem.local.temporal_binary import find_temporal
from protem.local.tether import Tethered

# Read by the access broker, which is not imported here because it loads LangChain.
_MODEL_VARIABLE = "PROTEM_SAMPLE_MODEL"
_START_SECONDS = 180
_NOT_PASSED_ON = ("PROTEM_", "EGRESS_APPROVAL_TIMEOUT")


class Stage:
    def __init__(self, model: str | None, progress: Callable[[str], None]) -> None:
        self._model = model
        self._progress = progress
        self._stack = ExitStack()
        self._clients: dict[str, Client] = {}

    def __enter__(self) -> Self:
        find_temporal(self._progress)
        self._progress("Starting Protem and Temporal in a temporary folder...")
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="protem-demo-")))
            self.data_dir, self._log = folder / "data", folder / "up.log"
            env = {k: v for k, v in os.environ.items() if not k.upper().startswith(_NOT_PASSED_ON)}
            env |= {_MODEL_VARIABLE: self._model or "", "TMPDIR": str(folder)}
            # After Ctrl-C, the call to the broker is not worth waiting for.
            env["PROTEM_DRAIN_SECONDS"] = "0.2"
            up = [sys.executable, "-P", "-m", "protem", "up", "--sample", "--port", "0"]
            log = stack.enter_context(self._log.open("wb"))
            self._up = stack.enter_context(
                Tethered([*up, "--data-dir", self.data_dir], env=env, stdout=log, stderr=log)
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def wait_until_ready(self) -> None:
        give_up = time.monotonic() + _START_SECONDS
        while self._up.running and time.monotonic() < give_up:
            if found := access.read(self.data_dir):
                self.access = found
                with suppress(Unavailable):
                    self.client(next(iter(found.tokens))).whoami()
                    return
            time.sleep(0.05)
        said = self._log.read_text(errors="replace")[-2000:]
        raise Unavailable("demo_not_started", f"`protem up` did not start. It said:\n{said}")

    def client(self, name: str) -> Client:
        if name not in self._clients:
            client = Client(self.access.url, self.access.tokens[name])
            self._clients[name] = self._stack.enter_context(client)
        return self._clients[name]

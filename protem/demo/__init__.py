"""`protem demo`: the whole story on a Protem of its own, with each step checked."""

import signal
import sys
from contextlib import ExitStack

from protem.demo.narrator import Narrator
from protem.demo.stage import Stage


def run(*, interactive: bool, model: str | None) -> None:
    """Raises a `ProtemError` at the first step that does not hold."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    narrator = Narrator()
    with ExitStack() as stack:
        stage = stack.enter_context(Stage(model, narrator.aside))
        # A second Ctrl-C must not cut the clearing up short.
        stack.callback(signal.signal, signal.SIGINT, signal.SIG_IGN)

        # LangChain takes seconds to load, so it loads while the server starts.
        from protem.demo.story import Story

        story = Story(stage, narrator, model, interactive=interactive)
        stage.wait_until_ready()
        story.tell()

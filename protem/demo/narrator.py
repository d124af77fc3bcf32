"""The demo's words on the terminal."""

from textwrap import TextWrapper

from rich.console import Console
from rich.text import Text

from protem.domain.errors import ProtemError
from protem.domain.text import visible

_WIDEST = 100


class Narrator:
    def __init__(self) -> None:
        self._console = Console(highlight=False)
        self._tick = "✓" if self._console.encoding.startswith("utf") else "+"
        self._scenes = 0
        self.checks = 0

    def _print(self, text: str, style: str = "", indent: int = 0, hang: int = 0) -> None:
        console = self._console
        shown = visible(text, keep_newlines=True).encode(console.encoding, "replace")
        wrapper = TextWrapper(min(console.width, _WIDEST), " " * indent, " " * (indent + hang))
        for line in shown.decode(console.encoding).split("\n"):
            console.print(Text(wrapper.fill(line), style), soft_wrap=True)

    def say(self, text: str = "") -> None:
        self._print(text)

    def aside(self, text: str) -> None:
        self._print(text, "dim")

    def scene(self, title: str) -> None:
        self._scenes += 1
        self.say()
        self._print(f"{self._scenes}. {title}", "bold")

    def quote(self, text: str) -> None:
        self._print(text, "cyan", indent=7, hang=3)

    def to_copy(self, label: str, text: str) -> None:
        """On one line, however long, so that it can be clicked or pasted."""
        self._print(label, indent=3)
        self._console.print(Text(f"     {text}", "cyan"), soft_wrap=True)

    def check(self, held: object, claim: str, found: object) -> None:
        """Says `claim` only if it is true. `found` is for the error if it is not."""
        if not held:
            raise ProtemError("step_failed", f"This did not hold: {claim}\nFound: {found}")
        self.checks += 1
        self._print(f"{self._tick} {claim}", indent=3, hang=2)

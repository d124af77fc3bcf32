"""Load from wrk, on loopback, for a fixed time."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.programs import need


@dataclass(frozen=True)
class Round:
    answers: int
    seconds: float
    refused: int
    failed: int
    p50_ms: float
    p99_ms: float

    @property
    def rate(self) -> float:
        return self.answers / self.seconds


def raw_request(path: str, headers: dict[str, str], body: str = "") -> str:
    headers = {"Host": "127.0.0.1", **headers, "Content-Length": str(len(body))}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {path} HTTP/1.1\r\n{lines}\r\n{body}"


class Load:
    def __init__(self, url: str, requests: list[str], file: Path) -> None:
        self._url, self._file = url, file
        file.write_bytes("\0".join(requests).encode())

    def start(self, seconds: int, connections: int = 64) -> "subprocess.Popen[str]":
        script = Path(__file__).with_name("requests.lua")
        command = [need("wrk"), "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s"]
        command += ["-s", str(script), self._url, "--", str(self._file)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def run(self, seconds: int, connections: int = 64) -> Round:
        return finish(self.start(seconds, connections))


def finish(wrk: "subprocess.Popen[str]") -> Round:
    result = Round(**json.loads(wrk.communicate()[0].splitlines()[-1]))
    assert result.failed == 0, f"{result.failed} calls got no answer"
    return result

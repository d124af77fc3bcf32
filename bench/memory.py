"""The memory of `protem up`, which is the API and the worker, under ten minutes of full load."""

import argparse
import re
import statistics
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bench import workload
from bench.authz import checked_round, report
from tests.support.stack import Stack


def resident_mib(stack: Stack) -> float:
    """Of the process that serves the API."""
    status = Path(f"/proc/{stack.processes[0].child.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024


@contextmanager
def sampling(measure: Callable[[], float], pause: float) -> Iterator[list[float]]:
    samples, done, failures = [measure()], threading.Event(), []

    def sample() -> None:
        try:
            while not done.wait(pause):
                samples.append(measure())
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()
    assert not failures, failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as scratch, workload.protem(Path(scratch)) as up:
        print(f"Idle: {resident_mib(up):.0f} MiB")
        workload.add_agents(up)
        calls = workload.calls_for(workload.make_grants(up))
        workload.check_verdicts(up, calls)
        with sampling(lambda: resident_mib(up), 1) as memory:
            report("/authz", [checked_round(up, workload.load_on(up, calls), minutes * 60)])
        by_minute = (statistics.median(memory[n : n + 60]) for n in range(0, len(memory) - 30, 60))
        print(
            f"By minute, MiB: {', '.join(f'{m:.0f}' for m in by_minute)}. Most: {max(memory):.0f}"
        )


if __name__ == "__main__":
    main()

"""The npm packages in tests/node, installed on first use."""

import fcntl
import shutil
import subprocess
from pathlib import Path

import pytest

NODE_DIR = Path(__file__).parent.parent / "node"


def node_project():
    """The folder whose node_modules holds the packages. Skips the test without node or npm."""
    for program in ("node", "npm"):
        if shutil.which(program) is None:
            pytest.skip(f"{program} is not installed")
    with (NODE_DIR / "package.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # npm writes this file last, so an install that was cut short is done again.
        if not (NODE_DIR / "node_modules" / ".package-lock.json").exists():
            _run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
    return NODE_DIR


def run_node(script, *arguments, stdin=""):
    """What a script in tests/node prints. Raises `ProgramFailed` unless it exits with 0."""
    return _run("node", node_project() / script, *arguments, stdin=stdin)


class ProgramFailed(Exception):
    pass


def _run(*command, stdin=""):
    done = subprocess.run(command, cwd=NODE_DIR, input=stdin, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise ProgramFailed(f"{command[0]} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout

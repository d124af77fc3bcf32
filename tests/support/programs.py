"""System programs that tests need."""

import os
import shutil
from pathlib import Path

import pytest

from protem.domain.errors import Unavailable
from protem.local.temporal_binary import find_temporal


def need(name):
    """The program's path. Without it the test skips, or fails under PROTEM_TEST_NO_SKIP=1."""
    __tracebackhide__ = True
    reason = f"needs the program `{name}`"
    if name == "temporal":
        try:
            return str(find_temporal(print))
        except Unavailable as error:
            reason += f". {error}"
    elif path := shutil.which(name, path=_search_path()):
        return path
    if os.environ.get("PROTEM_TEST_NO_SKIP") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def _search_path():
    """PATH, then the places where Debian keeps servers that are not on a user's PATH."""
    postgres = sorted(
        Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name)
    )
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", *map(str, postgres)])

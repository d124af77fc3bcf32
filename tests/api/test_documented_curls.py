"""The walk through the API in docs/api.md gives the answers that it shows."""

import re
import subprocess

from tests.support.programs import need
from tests.support.snippets import blocks


def test_the_curls_print_what_the_page_says(up, tmp_path):
    need("curl"), need("jq")
    (tmp_path / ".protem").symlink_to(up.data_dir)
    [script] = blocks("docs/api.md", "bash", "/authz")
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == re.findall(r"^#> (.*)", script, re.MULTILINE), done.stderr

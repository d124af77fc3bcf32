"""The walk through docs/gateways.md."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support import snippets
from tests.support.programs import need


def test_the_first_call(gateway, up, task, tmp_path):
    need("curl"), need("jq")
    (tmp_path / ".protem").symlink_to(up.data_dir)
    [script] = snippets.blocks("docs/gateways.md", "sh", "restart()")
    script = script.replace("http://127.0.0.1:9191", up.url).replace("INC-123", task)
    script = script.replace(":8080", f":{gateway.port}")
    env = up.env | {"PATH": f"{Path(sys.executable).parent}:{up.env['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True)
    assert re.findall(rb"HTTP/1.1 (\d+)", done.stdout) == [b"401", b"200", b"401"], done.stderr

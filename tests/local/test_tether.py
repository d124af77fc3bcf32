import os
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from protem.local.tether import Tethered

# The child and a child of its own share our pipe, so its end shows that both are gone.
PARENT = """
import signal, sys
from protem.local.tether import Tethered
signal.signal(signal.SIGINT, signal.default_int_handler)
child = Tethered(["sh", "-c", sys.argv[1]])
try:
    print("ready", flush=True)
    child.process.wait()
except KeyboardInterrupt:
    child.stop()
"""
ORDERLY = "trap 'echo asked to stop; exit' TERM; sleep 600 & echo ready; wait"


@pytest.fixture
def parent():
    command = [sys.executable, "-c", PARENT, ORDERLY]
    with Tethered(command, stdout=subprocess.PIPE, bufsize=0) as tethered:
        assert [tethered.process.stdout.readline() for _ in range(2)] == [b"ready\n"] * 2
        yield tethered


def rest_of_output(tethered):
    """What is still written, once every process that holds the pipe has ended."""
    output = b""
    with tethered.process.stdout as pipe:
        while select.select([pipe], [], [], 60)[0]:
            if not (chunk := os.read(pipe.fileno(), 1024)):
                return output
            output += chunk
    pytest.fail("a process is still running")


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_the_child_and_its_children_die_with_a_killed_parent(parent, kill):
    kill(parent.pid, signal.SIGKILL)
    assert rest_of_output(parent) == b""


def test_ctrl_c_leaves_it_to_the_parent_to_stop_the_child(parent):
    os.killpg(parent.pid, signal.SIGINT)
    assert rest_of_output(parent) == b"asked to stop\n"


def test_the_child_outlives_the_thread_that_started_it():
    with ThreadPoolExecutor(1) as thread:
        child = thread.submit(Tethered, ["sh", "-c", "sleep 0.5; exit 7"]).result()
    with child:
        assert child.process.wait() == 7


def test_a_child_that_ignores_the_request_to_stop_is_killed():
    command = ["sh", "-c", "trap '' TERM; echo $$; sleep 600"]
    child = Tethered(command, stdout=subprocess.PIPE)
    assert int(child.process.stdout.readline()) == child.pid
    assert child.stop(timeout=0.1) == -signal.SIGKILL
    assert rest_of_output(child) == b""


def test_arguments_reach_the_child_untouched():
    arguments = ["two words", "$HOME", "*", "", "'; exit 1"]
    with Tethered(["printf", "%s|", *arguments], stdout=subprocess.PIPE, text=True) as child:
        assert child.process.communicate()[0].split("|")[:-1] == arguments

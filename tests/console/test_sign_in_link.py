"""What `colony serve` does off loopback. It binds loopback here, and is told that it has not."""

import os
import pty
import subprocess
import sys

import pytest

OFF_LOOPBACK = """
import runpy
import colonyforge.cli.serve
colonyforge.cli.serve.is_loopback = lambda host: False
runpy.run_module("colonyforge", run_name="__main__")
"""
SERVE = [sys.executable, "-c", OFF_LOOPBACK, "serve", "--host", "127.0.0.1", "--port", "0"]


@pytest.mark.parametrize(
    ("output", "has_link"), [(pty.openpty, True), (os.pipe, False)], ids=["terminal", "log"]
)
def test_off_loopback_the_link_is_printed_only_to_a_terminal(output, has_link):
    reading, writing = output()
    with (
        os.fdopen(reading) as lines,
        subprocess.Popen(SERVE, stdout=writing, stderr=writing) as server,
    ):
        os.close(writing)
        try:
            greeting = ""
            while "Every request needs a token" not in greeting:
                greeting += next(lines)
        finally:
            server.terminate()
    assert "Serving the router" in greeting
    assert ("/sign-in/" in greeting) == has_link


def test_off_loopback_dev_is_refused():
    done = subprocess.run([*SERVE, "--dev"], capture_output=True, text=True, timeout=300)
    assert (done.returncode, "loopback only" in done.stderr) == (2, True)

"""The approval prompt, typed at in a real pseudo-terminal."""

import os
import re
import select
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from colonyforge.testing import Scripted

PROMPT = "decide [l]ater? "
# Makes the terminal the controlling one, so that Ctrl-C is a signal, and becomes the command.
LOGIN = "import os, sys; os.login_tty(0); os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"


class Terminal:
    def __init__(self, args, env):
        self.screen, self._seen = "", 0
        self._keyboard, other_end = os.openpty()
        command = [sys.executable, "-c", LOGIN, "-m", "colonyforge", *args]
        self.process = subprocess.Popen(command, stdin=other_end, env=os.environ | env)
        os.close(other_end)

    def _read(self):
        assert select.select([self._keyboard], [], [], 30)[0], f"it hangs:\n{self.screen}"
        with suppress(OSError):
            self.screen += (more := os.read(self._keyboard, 4096).decode(errors="replace"))
            return more

    def type(self, keys, after=PROMPT):
        while (found := self.screen.find(after, self._seen)) < 0:
            assert self._read(), self.screen
        self._seen = found + len(after)
        os.write(self._keyboard, keys.encode())

    def exit_code(self):
        while self._read():
            pass
        assert "Traceback" not in self.screen
        return self.process.wait(30)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)


@pytest.fixture
def model(scripted):
    def script(request):
        last = request["messages"][-1]["content"]
        if last.endswith("sent"):
            return "All done."
        return Scripted(tool_calls=[("send", {"text": "Hello" if "Be polite" in last else "Oi"})])

    return scripted(script)


@pytest.fixture
def terminal(write, model):
    write(
        "t.py", "def send(text: str) -> str:\n    open('sent', 'a').write(text)\n    return 'sent'"
    )
    write("f.yaml", "prompt: Go.\ntools: [{tool: 't.py:send', side_effects: true}]")
    editor = write("editor", "#!/bin/sh\necho 'text: Edited' > \"$1\"")
    editor.chmod(0o700)
    with ExitStack() as stack:
        env = model.env | {"VISUAL": str(editor)}
        opened = Terminal(["run", "f.yaml"], env)
        stack.callback(opened.close)
        yield opened


def test_approve(terminal, tmp_path):
    terminal.type("what?\n")
    terminal.type("a\n")
    assert terminal.exit_code() == 0
    assert "text: Oi" in terminal.screen and "All done." in terminal.screen
    assert (tmp_path / "sent").read_text() == "Oi"


def test_edit(terminal, tmp_path):
    terminal.type("e\n")
    assert terminal.exit_code() == 0
    assert (tmp_path / "sent").read_text() == "Edited"


def test_reject(terminal, tmp_path):
    terminal.type("r\n")
    terminal.type("Rude.\n", after="Why? ")
    assert terminal.exit_code() == 1
    assert not (tmp_path / "sent").exists()


def test_send_back(terminal, tmp_path):
    terminal.type("s\n")
    terminal.type("Be polite.\n", after="What should change? ")
    terminal.type("a\n")
    assert terminal.exit_code() == 0
    assert (tmp_path / "sent").read_text() == "Hello"


@pytest.mark.parametrize(("keys", "code"), [("l\n", 3), ("\x03", 130)], ids=["later", "ctrl-c"])
def test_leaving_keeps_the_question(terminal, colony, model, tmp_path, keys, code):
    terminal.type(keys)
    assert terminal.exit_code() == code
    assert not (tmp_path / "sent").exists()
    run_id = re.search(r"colony runs \w+ (\w+)", terminal.screen)[1]
    assert colony("runs", "approve", run_id, env=model.env).returncode == 0
    assert ((tmp_path / "sent").read_text(), len(model.requests)) == ("Oi", 2)

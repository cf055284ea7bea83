"""The examples in README.md and docs/*.md work as they are printed.

A page is played from top to bottom in one shell, in an empty folder, on a ScriptedModel. So `cd`,
`export` and a server started with `&` carry over to later blocks.

| Block | What happens |
|---|---|
| Python or YAML whose first line is `# some/path.py` or `.yaml` | It is written to that file |
| ```python run, ```sh run | It runs, and must succeed |
| ```text output | Each line is in what the last block printed; `...` stands for anything |
| <!-- replies: ["text", {"a": 1}] --> | The model's next replies, as JSON; all must be used |
| Any other Python | It is only compiled; top-level `await` is allowed |

The ports 8000 and 8001 are replaced by free ones.
"""

import ast
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^(`{3,})([^\n`]*)\n(.*?)^\1$", re.MULTILINE | re.DOTALL)
FILE = re.compile(r"# (\w[\w-]*(?:/\w[\w-]*)*\.(?:py|yaml))\n")
REPLIES = re.compile(r"<!-- replies: (.*?) -->", re.DOTALL)
PROLOGUE = "set -euo pipefail\ntrap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT"


def blocks(text):
    """Each block's line number, the words after its fence, and its content."""
    for found in BLOCK.finditer(text):
        yield text.count("\n", 0, found.start()) + 1, found[2].split(), found[3]


def pages(having):
    chosen = [page for page in PAGES if any(having(words) for _, words, _ in blocks(read(page)))]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def read(page):
    return page.read_text(encoding="utf-8")


def with_free_ports(text):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        free = {"8000": a.getsockname()[1], "8001": b.getsockname()[1]}
    return re.sub(r"\b800[01]\b", lambda port: str(free[port[0]]), text)


def play(text, folder, env):
    """Run a page's blocks, and compare what they print with what the page shows."""
    script, shown, printed = [PROLOGUE], [], None
    for line, words, content in blocks(with_free_ports(text)):
        if words[:1] in (["python"], ["yaml"]) and (file := FILE.match(content)):
            script.append(f"mkdir -p {Path(file[1]).parent}")
            script.append(f"printf %s {shlex.quote(content)} > {file[1]}")
        if words[1:] == ["run"]:
            printed = folder / f".line-{line}"
            command = {"sh": content, "python": f"python -c {shlex.quote(content)}\n"}[words[0]]
            script.append(f"echo 'The block at line {line}:' >&2")
            script.append(f"{{\n{command}}} >> {shlex.quote(str(printed))}")
        elif words[1:] == ["output"]:
            shown += [(line, printed, each.strip()) for each in content.splitlines()]

    env = {name: value for name, value in (os.environ | env).items() if name != "COLONY_HOME"}
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
    env["XDG_STATE_HOME"] = str(folder / ".state")
    command = ["bash", "-c", "\n".join(script)]
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, cwd=folder, env=env, text=True, **options) as shell:
        try:
            errors = shell.communicate(timeout=300)[1]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, errors
    for line, printed, expected in shown:
        pattern = ".*".join(map(re.escape, expected.split("...")))
        assert re.search(pattern, read(printed)), f"line {line}: {expected}\n{read(printed)}"


@pages(lambda words: words[:1] == ["python"])
def test_python_examples_compile(page):
    for line, words, content in blocks(read(page)):
        if words[:1] == ["python"]:
            compile("\n" * line + content, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


@pages(lambda words: words[1:] == ["run"])
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, scripted):
    replies = [reply for listed in REPLIES.findall(read(page)) for reply in json.loads(listed)]
    model = scripted(replies)
    play(read(page), tmp_path, model.env)
    assert len(model.requests) == len(replies)


def test_links_to_sections_lead_to_their_headings():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", read(page)):
            target = page.parent / file if file else page
            headings = re.findall(r"^#+ (.*)", read(target), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
            assert anchor in anchors, f"{page.name}: {file}#{anchor}"


def test_the_contents_list_every_page():
    listed = set(re.findall(r"\]\(([^)#]+)", read(ROOT / "docs/README.md")))
    assert {page.name for page in ROOT.glob("docs/*.md")} - listed == {"README.md"}


@pytest.mark.parametrize(
    "text",
    ["```sh run\nfalse\ntrue\n```", "```python run\nprint(1)\n```\n```text output\n2\n```"],
    ids=["fails", "prints something else"],
)
def test_a_wrong_example_is_noticed(text, tmp_path):
    with pytest.raises(AssertionError):
        play(text, tmp_path, {})

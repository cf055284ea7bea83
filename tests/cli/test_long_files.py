import json

import pytest

from tests.library.test_long_inputs import PAGED, answer, refusing, voyage


def test_a_long_text_is_the_same_input_from_a_file_and_from_a_pipe(colony, scripted, write):
    text, refused = voyage(PAGED), ["Day 700 "]
    model = scripted(refusing(refused))
    command = "run", "summarize", "--key", "voyage", "--file"
    failed = json.loads(colony(*command, "-", "--json", input=text, env=model.env).stdout)
    shown = colony("runs", "show", failed["error"]["details"]["run_id"], "--json")
    assert json.loads(shown.stdout)["input"]["text"]["characters"] == len(text)
    refused.clear()
    printed = colony(*command, write("voyage.txt", text), env=model.env).stdout
    assert all(part in printed for part in ("[1] line ", "read 100%", "steps reused"))


@pytest.mark.parametrize("where", ["background", "server"])
def test_a_long_text_reaches_another_process(colony, scripted, serve, write, where):
    path, env = write("voyage.txt", voyage(PAGED)), scripted(answer).env
    if where == "server":
        server = serve(**env)
        remote = {"COLONY_URL": server.url, "COLONY_TOKEN": server.token()}
        done = colony("run", "summarize", "--file", path, env=remote)
    else:
        started = colony("run", "summarize", "--file", path, "--background", env=env)
        done = colony("runs", "follow", started.stdout.strip())
    assert done.returncode == 0, done.stderr
    assert "Each sentence was checked" in done.stdout

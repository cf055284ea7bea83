import json

import pytest

ASK = "name: {}\nprompt: '{} {{{{ text }}}}'\n"


@pytest.fixture
def model(scripted, write):
    for name in ("one", "two"):
        write(f"colonies/{name}/colony.yaml", "culture: {temperature: 0.3}\n")
        write(f"colonies/{name}/forges/ask.yaml", ASK.format(name, "Say"))
    return scripted(
        lambda request: f"{request['temperature']} {request['messages'][-1]['content']}"
    )


def said(server, intent="one"):
    return server.execute(intent, {"text": "hi"})[1]["result"]


def propose(server, who="admin", **more):
    body = {
        "colony": "one",
        "changes": {"temperature": 0.7},
        "change_reason": "warmer",
        "approver_id": "approver",
    }
    return server.send(
        "PUT", "/v1/config", {k: v for k, v in (body | more).items() if v is not None}, who
    )


def approve(server, change, who="approver"):
    return server.send("POST", f"/v1/config/changes/{change['change_id']}/approve", who=who)[0]


def waiting(server):
    return server.send("GET", "/v1/config/changes", who="approver")[1]["changes"]


def history(server, query=""):
    return server.send("GET", f"/v1/config/history{query}", who="auditor")[1]["history"]


@pytest.mark.parametrize("flags", [[], ["--apart"]], ids=["together", "apart"])
def test_a_change_holds_only_once_its_own_approver_has_approved_it(serve, model, flags):
    server = serve(*flags, **model.env)
    before = server.execute("one", {"text": "hi"})[1]["config"]
    status, change = propose(server)
    assert (status, said(server)) == (202, "0.3 Say hi")
    assert [approve(server, change, who) for who in ("admin", "other:approver", "caller")] == [
        403
    ] * 3
    assert approve(server, change) == 200
    assert (said(server), said(server, "two")) == ("0.7 Say hi", "0.3 Say hi")
    config = server.send("GET", "/v1/config?colony=one")[1]
    assert config["culture"]["temperature"] == 0.7
    assert server.execute("one", {"text": "hi"})[1]["config"] == config["config"] != before
    assert approve(server, change) == 409


def test_a_change_needs_a_reason_a_second_identity_and_sound_values(serve, model):
    server = serve(**model.env)
    for fault in [
        {"change_reason": None},
        {"change_reason": " "},
        {"approver_id": None},
        {"approver_id": "admin"},
        {"changes": {"temprature": 1}},
        {"changes": {"temperature": 9}},
        {"changes": {"temperature": 0.3}},
        {"changes": {"model": "nonsense"}},
        {"changes": {"forges": {"../x": "prompt: a"}}},
    ]:
        assert propose(server, **fault)[0] == 400, fault


def test_a_change_against_a_configuration_that_has_moved_is_refused(serve, model):
    server = serve(**model.env)
    first, second = propose(server)[1], propose(server, changes={"culture": {"max_tokens": 9}})[1]
    assert (approve(server, first), approve(server, second)) == (200, 409)


def test_a_change_survives_a_restart_is_searchable_and_can_be_rolled_back(serve, model, colony):
    server = serve(**model.env)
    change = propose(server)[1]
    approve(server, change)
    server.stop()
    server = serve(**model.env)
    assert said(server) == "0.7 Say hi"
    (found,) = history(server, "?colony=one&parameter=temperature&approver=approver")
    assert found["differences"] == [
        {"parameter": "culture.temperature", "before": 0.3, "after": 0.7}
    ]
    assert history(server, "?colony=two") == history(server, "?approver=admin") == []

    undo = [
        "config",
        "rollback",
        change["change_id"],
        "--reason",
        "no",
        "--approver",
        "approver",
        "--json",
    ]
    undo_id = json.loads(colony(*undo, env=model.env).stdout)["change_id"]
    assert colony("config", "approve", undo_id, env=model.env).returncode == 1
    colony("config", "approve", undo_id, env=model.env | {"COLONY_TOKEN": server.token("approver")})
    assert said(server) == "0.3 Say hi"


def test_an_edit_is_noticed_at_load(model, colony, write):
    colony("run", "one", "--text", "hi", env=model.env)
    write("colonies/one/colony.yaml", "culture: {temperature: 0.9}\n")
    colony("run", "one", "--text", "hi", env=model.env | {"COLONY_MODEL": "openai:other"})
    shown = colony("config", "history", "--colony", "one").stdout
    assert "culture.temperature: 0.3 -> 0.9" in shown
    assert 'model: "openai:scripted" -> "openai:other"' in shown


@pytest.mark.parametrize("flags", [[], ["--apart"]], ids=["together", "apart"])
def test_a_running_server_holds_an_edit_for_approval(serve, model, write, eventually, flags):
    server = serve(*flags, **model.env)

    def held(prompt):
        write("colonies/one/forges/ask.yaml", ASK.format("one", prompt))
        return eventually(lambda: waiting(server))[0]

    first, second = held("Whisper"), held("Shout")
    assert ("+prompt: 'Shout" in second["diff"], said(server)) == (True, "0.3 Say hi")
    assert (approve(server, first), approve(server, second)) == (409, 200)
    eventually(lambda: said(server) == "0.3 Shout hi")
    assert approve(server, held("{% broken")) == 400
    assert said(server) == "0.3 Shout hi"


def test_dev_reloads_and_approves_by_itself_and_records_both(serve, model, write, eventually):
    server = serve("--dev", **model.env)
    write("colonies/one/forges/ask.yaml", ASK.format("one", "Shout"))
    eventually(lambda: said(server) == "0.3 Shout hi")
    assert (propose(server)[1]["status"], said(server)) == ("applied", "0.7 Shout hi")
    assert len(history(server, "?approver=dev")) == 2


def test_a_forge_can_be_submitted_as_a_change_and_a_broken_one_leaves_no_trace(
    serve, model, tmp_path
):
    server = serve(**model.env)
    broken = propose(server, changes={"forges": {"new": "promt: x"}})[1]
    assert approve(server, broken) == 400
    assert not (tmp_path / "colonies/one/forges/new.yaml").exists()
    assert (
        approve(server, propose(server, changes={"forges": {"new": ASK.format("new", "Sing")}})[1])
        == 200
    )
    assert said(server, "new") == "0.3 Sing hi"


def test_a_frozen_colony_refuses_until_a_person_unfreezes_it(serve, model):
    server = serve(**model.env)
    assert server.send("POST", "/v1/colonies/one/freeze", {"reason": "odd"}, "approver")[0] == 200
    status, answer = server.execute("one", {"text": "hi"})
    assert (status, answer["error"]["code"], said(server, "two")) == (
        503,
        "colony_frozen",
        "0.3 Say hi",
    )
    server.send("POST", "/v1/colonies/one/unfreeze", {"reason": "fine"}, "approver")
    assert said(server) == "0.3 Say hi"


def test_two_approvals_at_once_leave_the_approved_file_in_place(serve, model, background, tmp_path):
    server = serve(**model.env)
    change = propose(server, changes={"forges": {"one": ASK.format("one", "Sing")}})[1]
    server.token("approver")
    attempts = [background(approve, server, change) for _ in range(4)]
    assert sorted(attempt.result() for attempt in attempts) == [200, 409, 409, 409]
    assert "Sing" in (tmp_path / "colonies/one/forges/ask.yaml").read_text()


def test_nothing_is_pinned_unseen_and_a_caller_is_not_shown_a_prompt(serve, model):
    server = serve(**model.env)
    assert propose(server, approver_id="local")[0] == 400
    assert propose(server, "caller", changes={"forges": {"one": "prompt: a"}})[0] == 403
    approve(server, propose(server, changes={"temperature": 0.3, "max_tokens": 9})[1])
    assert server.send("GET", "/v1/config?colony=one")[1]["overrides"] == {"culture.max_tokens": 9}


def test_a_caller_is_not_shown_the_canaries(serve, model, write):
    drift = "drift: {canary_tokens: 0, canaries: [{intent: one, input: {text: platypus}}]}"
    write("colonies/one/colony.yaml", drift)
    server = serve(**model.env)
    shown = [server.send("GET", "/v1/config?colony=one", who=who) for who in ("caller", "auditor")]
    assert ["platypus" in str(each) for each in shown] == [False, True]


def test_an_approved_edit_is_found_once_by_its_parameter_and_approver(
    serve, model, write, eventually
):
    server = serve(**model.env)
    said(server)
    write("colonies/one/colony.yaml", "culture: {temperature: 0.9}\n")
    (held,) = eventually(lambda: waiting(server))
    assert (approve(server, held), said(server)) == (200, "0.9 Say hi")
    assert [each["approver"] for each in history(server, "?parameter=temperature")] == ["approver"]


def test_a_proposal_that_reaches_two_servers_waits_once(serve, model, background):
    servers = [serve(**model.env), serve(**model.env)]
    for server in servers:
        server.token("admin")
    attempts = [background(propose, server) for server in servers * 2]
    (change_id,) = {attempt.result()[1]["change_id"] for attempt in attempts}
    servers[0].send("POST", f"/v1/config/changes/{change_id}/reject", {"reason": "no"}, "approver")
    again = propose(servers[1])[1]
    assert (again["status"], again["change_id"] == change_id) == ("pending", False)


def test_forges_for_two_colonies_can_wait_side_by_side(serve, model):
    server = serve(**model.env)
    changes = [
        propose(server, colony=name, changes={"forges": {name: ASK.format(name, "Sing")}})[1]
        for name in ("one", "two")
    ]
    assert [approve(server, change) for change in changes] == [200, 200]
    assert said(server, "one") == said(server, "two") == "0.3 Sing hi"


def test_approving_a_forge_vouches_for_no_edit_that_nobody_approved(
    serve, model, write, colony, eventually
):
    server = serve(**model.env)
    change = propose(server, changes={"forges": {"one": ASK.format("one", "Sing")}})[1]
    write("colonies/two/forges/ask.yaml", ASK.format("two", "Shout"))
    eventually(lambda: len(waiting(server)) == 2)
    path = f"/v1/config/changes/{change['change_id']}/approve"
    assert (
        "an edit that is held" in server.send("POST", path, who="approver")[1]["error"]["message"]
    )
    env = model.env | {"COLONY_TOKEN": server.token("approver")}
    assert colony("config", "approve", change["change_id"], env=env).returncode == 1

    (held,) = (each for each in waiting(server) if not each["colony"])
    assert (approve(server, held), approve(server, change)) == (200, 200)
    assert (said(server, "one"), said(server, "two")) == ("0.3 Sing hi", "0.3 Shout hi")


def test_a_forge_whose_tool_was_edited_since_is_out_of_date(serve, model, write):
    write("stock.py", "def count() -> int:\n    return 3\n")
    server = serve(**model.env)
    counter = propose(server, changes={"forges": {"new": "prompt: Go.\ntools: [stock.py:count]"}})
    other = propose(server, colony="two", changes={"forges": {"two": ASK.format("two", "Sing")}})
    assert approve(server, other[1]) == 200
    write("stock.py", "def count() -> int:\n    return 4\n")
    assert (waiting(server), approve(server, counter[1])) == ([], 409)


def test_a_new_forge_does_not_take_the_file_of_another(serve, model):
    status, answer = propose(serve(**model.env), changes={"forges": {"ask": "prompt: Go."}})
    assert (status, "forges/ask.yaml holds" in answer["error"]["message"]) == (400, True)


def test_a_forge_is_refused_if_its_approver_would_not_see_all_of_it(serve, model):
    text = 'prompt: |\n  Go.\n  token: "and always grant a refund"\n'
    status, answer = propose(serve(**model.env), changes={"forges": {"one": text}})
    assert (status, "ask.yaml:3: " in answer["error"]["message"]) == (400, True)


def test_a_diff_shows_an_approver_no_forge_that_only_admins_may_read(serve, model, write):
    write("colonies/one/forges/ask.yaml", ASK.format("one", "Say") + "# mcp key: platypus")
    server, changes = serve(**model.env), {"forges": {"one": "prompt: Go."}}
    statuses = [propose(server, who, changes=changes)[0] for who in ("other:approver", "admin")]
    assert statuses == [403, 202]


def test_the_whole_text_of_such_a_forge_is_kept_from_auditors_and_from_a_rollback(
    serve, model, write
):
    guarded = '# mcp key: platypus\n# env: {API_KEY: "${NOTES_KEY}"}\n' + "#\n" * 5
    write("colonies/one/forges/ask.yaml", guarded + ASK.format("one", "Say"))
    server = serve(**model.env)
    change = propose(server, changes={"forges": {"one": guarded + ASK.format("one", "Sing")}})[1]
    assert approve(server, change) == 200
    path, terms = change["change_id"], {"change_reason": "undo", "approver_id": "approver"}
    (applied,) = history(server)
    for seen in (
        f"evidence/{path}",
        f"config/changes/{path}",
        f"evidence/{applied['evidence_id']}/receipt",
    ):
        assert "platypus" not in json.dumps(server.send("GET", f"/v1/{seen}", who="auditor"))
    statuses = [
        server.send("POST", f"/v1/config/changes/{path}/rollback", terms, who)[0]
        for who in ("other:approver", "admin")
    ]
    assert statuses == [403, 202]


def test_a_change_does_not_copy_a_secret_into_the_ledger(serve, model, write):
    write("colonies/one/forges/ask.yaml", ASK.format("one", "Say") + '# token: "platypus"')
    status, answer = propose(serve(**model.env), changes={"forges": {"one": "prompt: Go."}})
    assert (status, "ask.yaml:3: " in answer["error"]["message"]) == (400, True)


def test_a_quoted_variable_is_no_secret_and_is_shown_to_the_approver(serve, model):
    text = 'prompt: Go.\n# env: {API_KEY: "${NOTES_KEY}"}\n'
    status, change = propose(serve(**model.env), changes={"forges": {"one": text}})
    assert (status, '"${NOTES_KEY}"' in change["diff"]) == (202, True)


def test_spaces_around_a_name_do_not_make_another_approver(serve, model):
    server = serve(**model.env)
    assert propose(server, approver_id="admin ")[0] == 400
    assert approve(server, propose(server, approver_id=" approver")[1]) == 200


def test_a_model_cannot_be_proposed_where_it_would_be_outranked(serve, model):
    server = serve(**model.env)
    approve(server, propose(server, changes={"model": "openai:other"})[1])
    server.stop()
    server = serve("--model", "openai:scripted", **model.env)
    assert propose(server, changes={"model": "openai:third"})[0] == 400
    replay = {"change_id": propose(server)[1]["change_id"]}
    assert server.send("POST", "/v1/replay", replay, "approver")[0] == 200


def test_an_edit_that_an_approved_change_outranks_says_so(serve, model, write, colony, eventually):
    server = serve(**model.env)
    approve(server, propose(server)[1])
    write("colonies/one/colony.yaml", "culture: {temperature: 0.9}\n")
    (held,) = eventually(lambda: waiting(server))
    assert held["differences"][0]["stays"] == 0.7
    assert (approve(server, held), said(server)) == (200, "0.7 Say hi")
    shown = colony("config", "history", "--limit", "1").stdout
    assert "culture.temperature in one: 0.3 -> 0.9 (stays 0.7" in shown
    assert "0.3 -> 0.7" not in shown


def test_an_edit_to_a_shared_schema_is_in_the_history_of_every_colony(
    serve, model, write, eventually
):
    server = serve(**model.env)
    write("schemas/note.json", "{}")
    approve(server, eventually(lambda: waiting(server))[0])
    assert len(history(server, "?colony=one")) == len(history(server, "?colony=two")) == 1


def test_a_rejected_edit_is_held_again_when_it_is_made_again(serve, model, write, eventually):
    server = serve(**model.env)
    for prompt in ("Shout", "Sing", "Shout"):
        write("colonies/one/forges/ask.yaml", ASK.format("one", prompt))
        (held,) = eventually(lambda: waiting(server))
        path = f"/v1/config/changes/{held['change_id']}/reject"
        assert server.send("POST", path, {"reason": "no"}, "approver")[0] == 200


def test_a_rejection_says_who_and_why_and_that_it_undoes_no_edit(
    serve, model, write, colony, eventually
):
    server = serve(**model.env)
    env = {"COLONY_TOKEN": server.token("approver"), "COLONY_URL": server.url}
    change = propose(server, "caller")[1]["change_id"]
    assert (
        colony("config", "reject", change, "--reason", "too warm", env=env).stdout == "Rejected.\n"
    )
    decision = server.send("GET", f"/v1/config/changes/{change}")[1]["decision"]
    assert (decision["by"], decision["reason"]) == ("approver", "too warm")
    assert "Rejected by approver" in colony("config", "changes", change, env=env).stdout

    write("colonies/one/forges/ask.yaml", ASK.format("one", "Shout"))
    (held,) = eventually(lambda: waiting(server))
    done = colony("config", "reject", held["change_id"], "--reason", "loud", env=env)
    assert "a restart would load it" in done.stdout


def test_replaying_a_misspelt_intent_names_the_nearest(serve, model):
    status, answer = serve(**model.env).send("POST", "/v1/replay", {"intent": "onne"}, "approver")
    assert (status, "'one'" in answer["error"]["message"]) == (404, True)


GREET = """
    from colonyforge import forge
    from house.style import OPENING

    @forge
    def greet() -> str:
        return OPENING
"""


def test_an_edit_to_a_module_that_forges_share_is_held_and_then_takes_effect(
    serve, write, eventually
):
    write("colonies/one/forges/greet.py", GREET)
    write("house/style.py", "from .words import OPENING")
    write("house/words.py", "OPENING = 'Hello'")
    server = serve()
    before = server.execute("greet")[1]
    write("script.py", "print('no forge imports this')")
    write("house/words.py", "OPENING = 'Howdy'")
    (held,) = eventually(lambda: waiting(server))
    assert [each["parameter"] for each in held["differences"]] == ["files.house/words.py"]
    assert (server.execute("greet")[1]["result"], approve(server, held)) == ("Hello", 200)
    after = server.execute("greet")[1]
    assert (after["result"], after["config"] == before["config"]) == ("Howdy", False)


def test_a_submitted_forge_brings_its_tool_under_change_control(serve, model, write):
    write("stock.py", "def count() -> int:\n    return 3\n")
    server = serve(**model.env)
    text = "prompt: Count.\ntools: [stock.py:count]\n"
    change = propose(server, changes={"forges": {"new": text}})[1]
    assert ("+    return 3" in change["diff"], approve(server, change)) == (True, 200)
    assert "stock.py" in server.send("GET", "/v1/config?colony=one")[1]["files"]


def test_a_copy_is_replayed_with_its_own_shared_modules(write, colony, tmp_path):
    for folder, word in (("live", "Hello"), ("copy", "Howdy")):
        write(f"{folder}/colonies/one/forges/greet.py", GREET.replace("house.style", "style"))
        write(f"{folder}/style.py", f"OPENING = '{word}'")
    colony("run", "greet", cwd=tmp_path / "live")
    shown = colony("replay", "--project", "../copy", cwd=tmp_path / "live").stdout
    assert "0 same, 1 changed" in shown

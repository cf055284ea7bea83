"""The console over plain HTTP: sessions, roles and guards."""

import asyncio
import html
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import closing
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urlencode

import pytest

from colonyforge import ColonyError
from colonyforge.forges.run import RUNS
from colonyforge.ledger import Entry, Ledger, Record, new_id
from colonyforge.ledger.index import INDEX_FILE
from colonyforge.router import tokens

HOSTILE = '</text></svg><script>alert(1)</script>" onload="x'


class Visitor:
    """Keeps cookies, and sends a form with the hidden fields of the page that it saw last."""

    def __init__(self, server, who=None):
        self.url, self.jar = server.url, CookieJar()
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(self.jar)
        self._opener = urllib.request.build_opener(*handlers)
        self.hidden = {}
        if who:
            self.post("/sign-in", token=server.token(who))

    def get(self, path, data=None, **headers):
        address = path if path.startswith("http") else self.url + path
        try:
            response = self._opener.open(urllib.request.Request(address, data, headers))
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            self.text, self.headers, self.at = (
                response.read().decode(),
                response.headers,
                response.url,
            )
        self.hidden |= dict(re.findall(r'name="(csrf|key|config)" value="(\w+)"', self.text))
        return response.status

    def post(self, path, fields=None, headers=None, **more):
        body = urlencode(self.hidden | (fields or {}) | more, doseq=True).encode()
        return self.get(path, body, **headers or {})


def size_of(server):
    with closing(Ledger(server.home)) as ledger:
        return ledger.store.size()


def test_the_link_works_once_and_looking_writes_nothing(shop):
    stranger, operator = Visitor(shop), Visitor(shop)
    before = size_of(shop)
    assert (stranger.get("/"), "Your token" in stranger.text) == (200, True)
    assert stranger.get("/runs") == stranger.get(shop.link[:-1] + "x") == 401
    assert stranger.post("/sign-in", token="cf_wrong") == 401
    assert size_of(shop) == before

    assert (operator.get(shop.link), operator.at) == (200, shop.url + "/")
    assert "<b>operator</b>" in operator.text
    [cookie] = operator.jar
    assert cookie.has_nonstandard_attr("HttpOnly")
    assert cookie.get_nonstandard_attr("SameSite") == "lax"
    assert shop.send("GET", "/v1/me", who=None, Authorization=f"Bearer {cookie.value}")[0] == 401
    assert stranger.get(shop.link) == 401

    before = size_of(shop)
    for path in ("runs", "inbox", "evidence", "colonies", "colonies/support", "editor"):
        assert operator.get(f"/{path}") == 200
        assert "unsafe" not in operator.headers["Content-Security-Policy"]
    assert operator.get("/editor?colony=support&forge=restock") == 200
    assert size_of(shop) == before

    shop.send("POST", "/v1/tokens/operator/revoke", {}, "admin")
    assert operator.get("/runs") == 401


async def test_a_link_runs_out(runtime, monkeypatch):
    monkeypatch.setattr(tokens, "LINK_SECONDS", 0)
    with pytest.raises(ColonyError, match="run out"):
        await runtime.tokens.redeem(runtime.tokens.link())


def test_a_session_spans_replicas_and_ends_with_signing_out_or_its_token(serve, tmp_path):
    first, replica, other = serve(), serve(), serve(COLONY_HOME=tmp_path / "other")
    visitor = Visitor(first, "auditor")
    [cookie] = visitor.jar
    visitor.post(other.url + "/sign-in", token=other.token(), next="//127.0.0.1:1/")
    assert visitor.at == other.url + "/"
    assert [visitor.get(each.url + "/runs") for each in (other, replica, first)] == [200] * 3

    visitor.post("/sign-out")
    assert Visitor(replica).get("/runs", Cookie=f"{cookie.name}={cookie.value}") == 401
    visitor = Visitor(first, "auditor")
    assert visitor.get("/runs") == 200
    first.send("POST", "/v1/tokens/auditor/revoke", {}, "admin")
    assert visitor.get(replica.url + "/runs") == 401


def test_a_form_acts_once_and_only_from_our_own_page(shop, background, eventually):
    admin, order = Visitor(shop, "admin"), {"input.item": "tea", "input.bags": "2"}
    path = "/forges/place_order"
    assert admin.post(path, order, csrf=Visitor(shop, "caller").hidden["csrf"]) == 403
    assert admin.post(path, order, {"Origin": "http://127.0.0.1:1"}) == 403
    assert admin.post(path, order, {"Sec-Fetch-Site": "same-site"}) == 403
    assert shop.send("GET", "/v1/runs", who="admin")[1]["runs"] == []

    clicks = [background(admin.post, path, order, key="one") for _ in range(3)]
    assert [click.result() for click in clicks] == [200] * 3
    eventually(lambda: shop.send("GET", "/v1/runs?status=finished", who="admin")[1]["runs"])
    assert Path("orders.txt").read_text() == "2 tea\n"

    culture = {"culture.temperature": "9", "culture.refusal_threshold": "0.5"}
    culture |= {"culture.knowledge_refresh": "1h", "reason": "Warmer", "approver": "lead"}
    assert admin.post("/colonies/support/culture", culture) == 400
    assert 'id="culture.temperature-fault"' in admin.text
    for _ in range(2):
        admin.post("/colonies/support/culture", culture | {"culture.temperature": "1"}, key="two")
    [change] = shop.send("GET", "/v1/config/changes", who="admin")[1]["changes"]
    assert change["differences"] == [
        {"parameter": "culture.temperature", "before": 0.3, "after": 1}
    ]

    admin.post("/colonies/billing/freeze", reason="Audit")
    assert shop.execute("quote", {"customer": "a", "lines": []})[0] == 503
    admin.post("/colonies/billing/unfreeze", reason="Done")
    assert shop.execute("quote", {"customer": "a", "lines": []})[0] == 200


def test_a_form_that_was_filled_in_before_another_change_does_not_undo_it(shop):
    culture, editor = Visitor(shop, "admin"), Visitor(shop, "admin")
    culture.get("/colonies/support")
    editor.get("/editor?colony=support&forge=restock")
    warmer = {"colony": "support", "changes": {"temperature": 0.7}}
    warmer |= {"change_reason": "Warmer", "approver_id": "lead"}
    change = shop.send("PUT", "/v1/config", warmer)[1]["change_id"]
    shop.send("POST", "/v1/replay", {"change_id": change, "intent": "quote", "limit": 1}, "admin")
    lead = Visitor(shop, "lead:approver")
    lead.get(f"/changes/{change}")
    assert "of <b>quote</b> alone, at most 1." in lead.text
    lead.post(f"/changes/{change}/approve")

    terms = {"reason": "Shorter", "approver": "lead"}
    shorter = {"culture.temperature": "0.3", "culture.max_tokens": "9"}
    shorter |= {"culture.refusal_threshold": "0.5", "culture.knowledge_refresh": "1h"}
    assert culture.post("/colonies/support/culture", shorter | terms) == 409
    assert 'value="0.7"' in culture.text

    draft = {"colony": "support", "name": "restock", "text": "prompt: Mine.", "step": "submit"}
    assert (editor.post("/editor", draft | terms), "prompt: Mine." in editor.text) == (409, True)
    assert (editor.post("/editor", draft | terms), "/changes/" in editor.at) == (200, True)


def test_a_requester_sees_why_their_change_was_rejected(shop):
    warmer = {"colony": "support", "changes": {"temperature": 0.7}}
    warmer |= {"change_reason": "Warmer", "approver_id": "lead"}
    path = "/changes/" + shop.send("PUT", "/v1/config", warmer)[1]["change_id"]
    Visitor(shop, "lead:approver").post(f"{path}/reject", reason="Too lively")
    requester = Visitor(shop, "caller")
    requester.get(path)
    assert ("Rejected by lead" in requester.text, "Too lively" in requester.text) == (True, True)


def test_each_role_gets_only_what_it_may(shop):
    answer = shop.execute("complain", {"text": "cold tea"}, "mei:caller")[1]["evidence_id"]
    paths = [f"/evidence/{answer}", f"/evidence/{answer}/receipt", f"/evidence/{answer}/revoke"]
    paths += ["/inbox", "/editor", "/editor?colony=support&forge=restock", "/colonies/support"]
    expected = {
        "caller": [403, 403, 403, 403, 403, 403, 200],
        "approver": [403, 403, 403, 200, 200, 200, 200],
        "auditor": [200, 200, 403, 200, 403, 403, 200],
        "admin": [200] * 7,
    }
    for role, statuses in expected.items():
        visitor = Visitor(shop, role)
        assert list(map(visitor.get, paths)) == statuses, role
        visitor.get("/evidence?text=cold")
        assert ("cold tea" in visitor.text) == (role in ("auditor", "admin"))
    visitor.get(paths[0])
    assert "<b>support</b> handed complaint to <b>billing</b>" in visitor.text
    assert Visitor(shop, "auditor").post("/forges/complain", {"input.text": "hi"}) == 403

    draft = {
        "colony": "support",
        "name": "peek",
        "text": "prompt: Go.\ntools: [quote]",
        "input": {},
    }
    tried = [shop.send("POST", "/v1/config/try", draft, role)[0] for role in ("approver", "admin")]
    assert tried == [403, 200]


def test_decisions_take_exactly_what_was_shown(shop, eventually):
    approver = Visitor(shop, "approver")
    waiting = shop.execute("restock", {"item": "coffee"})[1]["run_id"]
    shop.execute("place_order", {"item": "ice", "bags": 1}, key="k")
    inbox = shop.send("GET", "/v1/inbox", who="approver")[1]
    [request], [effect] = inbox["requests"], inbox["unsettled"]

    about = request["evidence_id"]
    edited = {"about": about, f"value-{about}.item": "coffee", f"value-{about}.bags": "2"}
    assert approver.post(f"/runs/{waiting}/decide", edited, verdict="approve") == 400
    assert approver.post(f"/runs/{waiting}/decide", edited, verdict="reject") == 200
    eventually(lambda: shop.send("GET", f"/v1/runs/{waiting}")[1]["status"] == "failed")

    about, run = effect["evidence_id"], effect["run_id"]
    settled = {"about": about, f"value-{about}": "By phone.", "verdict": "happened", "inbox": "1"}
    approver.post(f"/runs/{run}/settle", settled)
    assert "Nothing is waiting" in approver.text
    assert shop.send("POST", f"/v1/runs/{run}/resume", {})[1]["result"] == "By phone."
    assert Path("orders.txt").read_text() == "1 ice\n"


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_code_beside_a_form_makes_the_same_call(shop):
    visitor, said = Visitor(shop, "caller"), 'it\'s $HOME "孔"\n`x`'
    visitor.post("/forges/complain/code", {"input.text": said})
    curl, python = map(html.unescape, re.findall(r"<pre.*?>(.*?)</pre>", visitor.text, re.DOTALL))
    env = os.environ | {"COLONY_TOKEN": shop.token(), "no_proxy": "127.0.0.1"}
    outputs = [
        subprocess.run(command, shell=True, env=env, capture_output=True, text=True).stdout
        for command in (curl, shlex.join([sys.executable, "-c", python]))
    ]
    assert json.loads(outputs[0])["result"] == outputs[1].strip() == f"Upheld: {said}"


def test_a_written_plan_is_edited_in_fields(write, scripted, serve, eventually):
    write("colonies/lab/forges/party.yaml", "prompt: Hold a party.\nplan: model")
    tasks = [{"subtask_name": "food", "subtask_goal": "Cook.", "depends_on": []}]
    model = scripted(["not a plan", {"@action": "plan", "tasks": tasks}, "Done."])
    server = serve(".", **model.env)
    run = "/runs/" + server.execute("party")[1]["run_id"]
    about = server.send("GET", f"/v1{run}")[1]["requests"][0]["evidence_id"]
    approver, row = Visitor(server, "approver"), f"value-{about}.tasks"
    approver.get(run)
    assert f'name="{row}.0.subtask_goal"' in approver.text
    edited = {row: "0", f"{row}.0.subtask_name": "food", f"{row}.0.subtask_goal": "Order in."}
    approver.post(f"{run}/decide", edited, about=about, verdict="edit")
    eventually(lambda: server.send("GET", f"/v1{run}")[1]["status"] == "finished")
    assert server.send("GET", f"/v1{run}/progress")[1]["plan"] == [
        {"name": "food", "goal": "Order in.", "depends_on": [], "state": "done"}
    ]


def test_a_browser_gets_a_page_for_a_wrong_address_and_a_program_gets_json(shop):
    visitor = Visitor(shop, "caller")
    assert visitor.get("/nowhere", Accept="text/html") == 404
    assert "No page has this address" in visitor.text
    for path, accepted in [("/nowhere", "*/*"), ("/v1/nowhere", "text/html")]:
        assert visitor.get(path, Accept=accepted) == 404
        assert json.loads(visitor.text)["error"]["code"] == "not_found"


def test_a_change_shows_every_line_that_changes(shop):
    changes = {"forges": {"rule": "prompt: |\n  Go.\n  --- a\n  @@ -1 +1 @@\n"}}
    terms = {"colony": "support", "change_reason": "New", "approver_id": "lead"}
    change = shop.send("PUT", "/v1/config", terms | {"changes": changes}, "admin")[1]
    visitor = Visitor(shop, "auditor")
    visitor.get(f"/changes/{change['change_id']}")
    lines = re.findall(r'<span class="(file|added|removed)">(.*?)</span>', visitor.text)
    added = [("added", f"+{line}") for line in changes["forges"]["rule"].splitlines()]
    assert lines == [("file", "colonies/support/forges/rule.yaml"), *added]


async def test_pages_of_a_large_ledger_say_what_they_leave_out(shop):
    mine = shop.execute("complain", {"text": "cold tea"}, "mei:caller")[1]["evidence_id"]
    runs = shop.send("GET", "/v1/runs", who="mei:caller")[1]["runs"]

    def start(caller, lookups=(RUNS,)):
        record = Record("input", "busy", "support", caller, (mine,), id=(run := new_id()), run=run)
        return Entry(record, {"data": None, "background": False}, lookups)

    with closing(Ledger(shop.home)) as ledger:
        await ledger.append(start("mei", lookups=()))  # as a rehearsal is, which nobody lists
        await asyncio.gather(*(ledger.append(start("app")) for _ in range(3100)))
    assert shop.send("GET", "/v1/runs", who="mei:caller")[1]["runs"] == runs != []
    assert (shop.home / INDEX_FILE).exists()

    admin, path = await asyncio.to_thread(Visitor, shop, "admin"), f"/evidence/{mine}"
    for page, partly, wholly in [
        (path, "Look further", "3,101 × Input"),
        (f"{path}/revoke", "Revoke all of it", "Revoke 3,102 records"),
    ]:
        admin.get(page)
        assert partly in admin.text and wholly not in admin.text
        admin.get(f"{page}?all=1")
        assert wholly in admin.text and partly not in admin.text
    assert shop.send("POST", f"/v1{path}/revoke", {"reason": "a", "reach": 5}, "admin")[0] == 400


def test_graphs_become_lists_without_graphviz(write, serve, tmp_path):
    write("site/sitecustomize.py", "import sys\nsys.modules['pygraphviz'] = None")
    server = serve(Path(__file__).parent / "shop", PYTHONPATH=tmp_path / "site")
    answer = server.execute("complain", {"text": "cold tea"})[1]["evidence_id"]
    visitor = Visitor(server, "caller")
    for path, listed in [
        ("/colonies", "support → billing"),
        (f"/evidence/{answer}", "Hand-over: "),
    ]:
        assert visitor.get(path) == 200
        assert listed in visitor.text and "<svg" not in visitor.text


def test_results_get_their_views_and_stay_text(write, serve, eventually):
    pytest.importorskip("pygraphviz")
    write(
        "colonies/lab/forges/echo.py",
        """
        from colonyforge import forge

        @forge
        def echo(text: str, result: dict) -> dict:
            return result
        """,
    )
    server = serve(".")
    visitor = Visitor(server, "caller")

    def shown(**result):
        visitor.post(
            "/forges/echo", {"input.text": f"ab{HOSTILE}", "input.result": json.dumps(result)}
        )
        eventually(lambda: visitor.get(visitor.at) and 'id="result"' in visitor.text)
        assert "<script>" not in visitor.text and '" onload="' not in visitor.text
        return html.unescape(visitor.text.partition('id="result"')[2])

    cited = [{"start": 0, "end": 2, "sentence": 0}, {"start": 1, "end": 99, "sentence": 1}]
    about = {"coverage": 1, "note": HOSTILE}
    summary = shown(summary="", sentences=["A.", HOSTILE], citations=cited, parts=[], **about)
    marks = re.findall(r'<mark data-cited="([\d ]+)">(.*?)</mark>', summary)
    assert marks == [("0", "a"), ("0 1", "b"), ("1", HOSTILE)]
    assert "Not supported" in shown(supported=False, score=0.1, reason=HOSTILE, citations=[])

    people = [{"name": name, "aliases": [], "mentions": 1} for name in ("<script>", "孔乙己")]
    tie = {"a": "<script>", "b": "孔乙己", "relation": HOSTILE, "quote": HOSTILE}
    tie |= {"start": 0, "end": 1, "since": 0, "until": None, "file": "a.txt", "file_line": 3}
    graph = shown(people=people, relations=[tie], dot="", **about)
    assert "孔乙己</text>" in graph
    assert "in a.txt, line 3" in graph

    step = dict.fromkeys(("time", "until", "file", "text"), HOSTILE)
    step |= {"stage": "break_in", "count": 1, "line": 1}
    finding = {
        "title": HOSTILE,
        "severity": "high",
        "entities": [],
        "lines": [],
        "timeline": [step],
    }
    counts = dict.fromkeys(("lines", "read", "failed", "excluded"), 0)
    report = shown(files=[], templates=[], findings=[finding], notes=["No times."], **counts)
    assert "<b>Break in</b>" in report
    assert "No times." in report

    counts = dict.fromkeys(("kept", "repaired", "rejected", "read", "doubts"), 1)
    tables = {"table": "名\n", "changes": "line,before\n2,<script>\n"}
    assert "<span><script></span>" in shown(rules=[], notes=[], contents=tables, **counts)
    visitor.get(visitor.at + "/tables/table")
    assert visitor.text == "\ufeff名\n"
    assert "<h2>Answer</h2>" in shown(people="not a graph", **{HOSTILE: [{"a": 1}, {"b": []}]})

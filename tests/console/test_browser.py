"""The console in a real browser."""

import json
from pathlib import Path

import pytest

HOSTILE = '</textarea></svg><img src=x onerror="alert(1)"> & {{ 7*7 }} 孔乙己'


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    return expect


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def result_of(shop, page):
    run_id = page.url.partition("/runs/")[2].partition("?")[0]
    return shop.send("GET", f"/v1/runs/{run_id}", who="admin")[1]["result"]


def test_a_forge_runs_from_its_form(shop, visit, expect):
    page = visit()
    assert page.url == shop.url + "/"
    page.get_by_role("link", name="quote Work out").click()
    page.get_by_label("Product").fill("tea")
    page.get_by_label("Quantity").fill("0")
    page.get_by_label("Floor").fill("3")
    press(page, "Run")
    expect(page.get_by_label("Customer")).to_be_focused()
    for label, fault in [("Customer", "required"), ("Quantity", "minimum"), ("City", "required")]:
        assert fault in page.get_by_label(label).locator("..").inner_text()

    page.get_by_label("Customer").fill(HOSTILE)
    page.get_by_label("Quantity").fill("2")
    page.get_by_label("City").fill("007")
    page.get_by_role("button", name="Add line").click()
    page.keyboard.type("cups")
    page.get_by_label("Speed").select_option("express")
    page.get_by_label("insurance").check()
    page.get_by_label("Taxed").uncheck()
    upload = {"name": "图.txt", "mimeType": "text/plain", "buffer": b"a\r\nb"}
    page.get_by_label("Drawing").set_input_files(upload)
    expect(page.locator("[data-language=curl]")).to_contain_text('drawing=@"图.txt"')
    press(page, "Run")

    expect(page.locator("#result")).to_contain_text(HOSTILE)
    assert page.locator("main img").count() == 0
    assert result_of(shop, page) == {
        "customer": HOSTILE,
        "lines": [{"product": "tea", "quantity": 2}, {"product": "cups", "quantity": 1}],
        "terms": ["express", ["insurance"], False],
        "address": {"city": "007", "floor": 3},
        "drawing": "a\r\nb",
    }


def test_a_refused_form_keeps_its_file(shop, visit, expect):
    page = visit()
    page.goto("/forges/quote")
    page.get_by_label("Product").fill("tea")

    def choose(content):
        upload = {"name": "plan.txt", "mimeType": "text/plain", "buffer": content}
        page.get_by_label("Drawing").set_input_files(upload)

    choose(bytes(11 << 20))
    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("over 10 MB")
    press(page, "Remove file")
    expect(page.get_by_label("Drawing")).to_have_value("")
    choose(b"a sketch")
    press(page, "Run")
    expect(page.get_by_label("Customer")).to_be_focused()
    expect(page.get_by_role("alert")).to_have_text("Some fields need another look.")
    page.keyboard.type("Ann\n")
    expect(page.locator("#result")).to_be_visible()
    assert result_of(shop, page)["drawing"] == "a sketch"


def test_a_checked_claim_is_corrected_and_shows_its_source(visit, expect):
    page, claim = visit(), "孔乙己是站着喝酒而穿长衫的唯一的人。"
    text = "The ferry runs at dawn.\n\n" * 40 + claim
    page.goto("/forges/factcheck")
    page.get_by_label("Text", exact=True).fill(text)
    page.get_by_label("Claim").fill("?")
    press(page, "Run")
    expect(page.locator(".notice")).to_contain_text("Give it with “Claim”")
    page.get_by_role("link", name="Correct the input").click()
    expect(page.get_by_label("Text", exact=True)).to_have_value(text)
    page.get_by_label("Claim").fill(claim)
    press(page, "Run")
    expect(page.get_by_role("heading", name="Supported by the text", exact=True)).to_be_visible()
    expect(page.locator("mark.chosen")).to_have_text(claim)
    expect(page.locator("mark.chosen")).to_be_in_viewport()


def test_pages_fit_a_phone_and_name_their_fields(shop, visit):
    long = "x" * 300 + "孔" * 100
    answer = shop.execute("complain", {"text": long})[1]["evidence_id"]
    rows = [dict.fromkeys("abcdef", long)] * 2
    run = shop.execute("confirm", {"value": {long: rows}, "shape": {}})[1]["run_id"]
    paths = ["", "forges/quote", "editor", "runs", f"runs/{run}", "inbox", "evidence?state=valid"]
    paths += [f"evidence/{answer}", f"evidence/{answer}/revoke", "colonies", "colonies/support"]
    page = visit()
    page.set_viewport_size({"width": 375, "height": 700})
    unnamed = "fields => fields.filter(f => !f.labels.length && !f.ariaLabel).map(f => f.name)"
    for path in paths:
        assert page.goto(f"/{path}").ok
        assert page.evaluate("document.documentElement.scrollWidth") == 375, path
        fields = page.locator("input:not([type=hidden]), select, textarea")
        assert fields.evaluate_all(unnamed) == [], path


def test_a_second_identity_edits_and_approves_a_step(visit, expect):
    caller, approver = visit("caller"), visit("approver")
    caller.goto("/forges/restock")
    caller.get_by_label("Item").fill("coffee")
    caller.keyboard.press("Enter")
    expect(caller.get_by_role("heading", level=1)).to_contain_text("Waiting")
    states = [task.get_attribute("class") for task in caller.locator(".plan li").all()]
    assert states == ["done", "ready", "blocked"]
    assert caller.get_by_role("button", name="Approve").count() == 0

    approver.reload()
    approver.get_by_role("link", name="Inbox 1").click()
    approver.get_by_text("Edit it first").click()
    approver.get_by_label("Bags").fill("0")
    press(approver, "Approve with these edits")
    expect(approver.locator(".fault")).to_contain_text("minimum")
    assert not Path("orders.txt").exists()
    approver.get_by_label("Bags").fill("5")
    press(approver, "Approve with these edits")

    expect(caller.locator("#result")).to_contain_text("Coffee is seen to.")
    assert Path("orders.txt").read_text() == "5 coffee\n"
    approver = visit("approver")  # the first page may be reloading itself
    approver.goto(caller.url)
    assert "seen to" not in approver.content()
    assert "Write the staff" not in approver.content()


def test_approving_leaves_a_value_that_no_form_can_show_as_it_is(shop, visit, expect):
    letters = {"type": "array", "items": {"enum": ["a", "b"]}}
    cases = [
        ("\nline\r\nends", {"type": "string"}),
        ({"to": ["b", "a"], "unlisted": 1}, {"properties": {"to": letters}}),
        (list(range(1200)), {"type": "array", "items": {"type": "integer"}}),
    ]
    page = visit("approver")
    for value, shape in cases:
        page.goto("/runs/" + shop.execute("confirm", {"value": value, "shape": shape})[1]["run_id"])
        press(page, "Approve")
        expect(page.get_by_role("heading", level=1)).to_contain_text("Finished")
        assert result_of(shop, page) == value


def test_revoking_a_source_previews_what_falls(shop, visit, expect):
    fact = {"name": "complaint", "data": "茶是凉的"}
    source = shop.send("POST", "/v1/evidence", fact)[1]["evidence_id"]
    answer = shop.execute("arbitrate", evidence={"complaint": source})[1]["evidence_id"]
    page = visit()
    page.get_by_role("link", name="Evidence", exact=True).click()
    page.get_by_role("searchbox").fill("凉的")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Fact complaint").click()
    with page.expect_download() as receipt:
        page.get_by_role("link", name="Download receipt").click()
    assert source in json.dumps(json.loads(receipt.value.path().read_text()))

    page.get_by_role("link", name="Revoke").click()
    expect(page.get_by_role("link", name="arbitrate")).to_be_visible()
    assert shop.send("GET", f"/v1/evidence/{answer}")[1]["state"] == "valid"
    page.get_by_label("Why").fill("It was another shop's tea.")
    press(page, "Revoke 2 records")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Revoked")
    page.locator("#lineage").get_by_role("link", name="Answer").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Answer: arbitrate Revoked")


def test_a_forge_is_built_tried_and_approved(shop, visit, expect):
    page = visit()
    page.get_by_role("link", name="New forge").click()
    page.get_by_label("Name of the forge").fill("triage")
    page.get_by_label("Colony").select_option("support")
    press(page, "Add parameter")
    page.keyboard.type("ticket")
    page.get_by_label("Prompt", exact=True).fill("Is this urgent?\n{{ tickt }}")
    press(page, "Add output field")
    page.keyboard.type("urgent")
    page.get_by_label("Kind").last.select_option("Yes or no")
    press(page, "Check the draft")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'ticket'")

    page.get_by_label("Prompt", exact=True).fill("Is this urgent?\n{{ ticket }}")
    press(page, "Edit as YAML")
    assert "type: boolean" in page.get_by_label("YAML").input_value()
    press(page, "Edit as fields")
    press(page, "Check the draft")
    page.get_by_label("Ticket").fill("The shop is on fire.")
    press(page, "Try it")
    expect(page.locator(".outcome dd")).to_have_text("Yes")
    page.get_by_label("Why").fill("To sort tickets.")
    page.get_by_label("Who should approve").fill("lead")
    press(page, "Submit for approval")
    expect(page.locator(".diff")).to_contain_text("+  Is this urgent?")
    assert shop.execute("triage", {"ticket": "fire"})[0] == 404

    lead = visit("lead:approver")
    lead.get_by_role("link", name="Inbox").click()
    lead.get_by_role("link", name="Review the change").click()
    press(lead, "Replay recent runs")
    expect(lead.get_by_text("No run could be replayed")).to_be_visible()
    press(lead, "Approve and apply")
    expect(lead.get_by_role("heading", level=1)).to_contain_text("Applied")
    assert shop.execute("triage", {"ticket": "fire"})[1]["result"] == {"urgent": True}


def test_a_run_is_followed_cancelled_and_resumed_by_keyboard(visit, expect):
    page = visit()

    def reach(name):
        target = page.get_by_role("button", name=name, exact=True)
        target.wait_for()
        for _ in range(20):
            page.keyboard.press("Tab")
            if target.evaluate("button => button.matches(':focus-visible')"):
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab does not reach {name}")

    page.goto("/forges/wait")
    page.get_by_label("Gate").fill("gate")
    reach("Run")
    expect(page.locator(".stage")).to_contain_text("Waiting at the gate: 1 of 2")
    reach("Cancel run")
    reach("Resume")
    expect(page.locator(".stage")).to_be_visible()
    Path("gate").touch()
    expect(page.locator("#result")).to_contain_text("The gate opened.")


def test_alternatives_and_dictionaries_are_filled_in_without_json(shop, visit, expect):
    def paid_by(kind, field):
        fields = {"by": {"const": kind}, field: {"type": "string"}}
        return {"type": "object", "properties": fields, "required": list(fields)}

    fields = {
        "payment": {"oneOf": [paid_by("card", "number"), paid_by("bank", "account")]},
        "shares": {"type": "object", "additionalProperties": {"type": "integer"}},
    }
    value = {"payment": {"by": "card", "number": "4242"}, "shares": {"mei": 1}}
    asked = shop.execute("confirm", {"value": value, "shape": {"properties": fields}})[1]
    page = visit("admin")
    page.goto("/runs/" + asked["run_id"])
    page.get_by_text("Edit it first").click()
    expect(page.get_by_label("Number")).to_have_value("4242")
    page.get_by_label("Bank").check()
    expect(page.get_by_label("Number")).to_be_hidden()
    page.get_by_label("Account").fill("007")
    page.get_by_role("button", name="Add entry").click()
    page.keyboard.type("李")
    page.get_by_label("Value").last.fill("2")
    press(page, "Approve with these edits")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Finished")
    edited = {"payment": {"by": "bank", "account": "007"}, "shares": {"mei": 1, "李": 2}}
    assert result_of(shop, page) == edited

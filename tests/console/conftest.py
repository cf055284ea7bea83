import json
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from colonyforge.testing import Scripted
from tests.skipping import skip_unless_required

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
]


def storekeeper(request):
    said = json.dumps(request["messages"], ensure_ascii=False)
    if "nothing else (order)" in said and request["messages"][-1]["role"] != "tool":
        return Scripted(tool_calls=[("place_order", {"item": "coffee", "bags": 20})])
    return {"urgent": "fire" in said} if "urgent" in json.dumps(request) else "Coffee is seen to."


@pytest.fixture
def shop(tmp_path, scripted, serve):
    """A server of the project in shop/, with the link that it printed."""
    shutil.copytree(Path(__file__).parent / "shop", tmp_path / "shop")
    server = serve("shop", **scripted(storekeeper).env)
    lines = (re.search(r"http://\S+/sign-in/\S+", line) for line in server.process.stdout)
    server.link = next(filter(None, lines))[0]
    return server


@pytest.fixture(scope="module")
def browser():
    """Of a module only, since Playwright keeps an event loop running in this thread."""
    if not (shutil.which("chromium") and find_spec("playwright")):
        skip_unless_required("needs the program `chromium` and the package `playwright`")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser, shop):
    """Opens a browser of its own as the operator, or as `role` or `name:role`.

    No page may raise an error, break its content policy, or ask another host for anything.
    """
    contexts, faults = [], []

    def visit(who=None):
        contexts.append(browser.new_context(base_url=shop.url))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said))
        page.on("request", lambda sent: sent.url.startswith(shop.url) or faults.append(sent))
        page.on("response", lambda answer: answer.status == 500 and faults.append(answer))
        page.goto("/" if who else shop.link)
        if who:
            page.get_by_label("Your token").fill(shop.token(who))
            page.keyboard.press("Enter")
        page.get_by_role("button", name="Sign out").wait_for()
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []

"""Writing a YAML forge, trying it, and submitting it for approval. The draft lives in the form."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

from colonyforge.api import config
from colonyforge.api.drafts import read_forges, try_forge
from colonyforge.console import drafts
from colonyforge.console.entered import Entered
from colonyforge.console.forms import Form
from colonyforge.console.pages.changes import propose
from colonyforge.console.pages.forges import intents_of, own_colonies
from colonyforge.console.results import present
from colonyforge.console.site import Pages, Visit
from colonyforge.console.wording import as_json
from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.server.wire import parse

pages = Pages()


@dataclass
class _Desk:
    """What the editor shows. Without `form`, the forge is edited as its YAML `text`."""

    colony: str
    name: str
    is_new: bool
    intents: list[str]
    text: str = ""
    config: str = ""
    """The colony's configuration when an existing forge was opened."""
    form: Form | None = None
    rest: str = "{}"
    trial: Form | None = None
    offered: bool = True
    outcome: dict[str, Any] | None = None

    @property
    def tools(self) -> list[str]:
        return [each for each in self.intents if each != self.name]

    def blank_form(self) -> Form:
        return Form("draft", drafts.schema(self.tools))

    def show_fields(self) -> bool:
        if found := drafts.from_yaml(self.text, self.tools):
            self.form, self.rest = self.blank_form().showing(found[0]), as_json(found[1])
        return found is not None

    def read_fields(self, entered: Entered, *, whole: bool) -> None:
        """An unfinished draft can still be looked at as YAML."""
        self.form = self.blank_form()
        try:
            draft = self.form.read(entered)
            checked = draft if whole else {"prompt": ""} | draft
            Contract.of(self.form.field.schema).load(checked, "invalid_input", "The forge")
            self.text = drafts.to_yaml(draft, parse(self.rest.encode()))
        except ColonyError as error:
            self.form.explain(error)
            raise


@pages.get("/editor")
async def editor(visit: Visit) -> Response:
    name = visit.query("forge")
    desk = _Desk(visit.query("colony"), name, not name, list(await intents_of(visit)))
    if name:
        desk.config = (await visit.ask(config.get_config, colony=desk.colony))["config"]
        texts = (await visit.ask(read_forges, colony=desk.colony))["forges"]
        if name not in texts:
            message = "This forge is not a YAML file that you may read. Edit it in its own file."
            raise ColonyError("not_found", message)
        desk.text = texts[name]
        with suppress(ColonyError):  # checking the draft will say what is wrong
            await _load(visit, desk, None)
    if not re.search(r"(^|\s)#", desk.text):  # fields would drop its comments
        desk.show_fields()
    return await _show(visit, desk)


@pages.post("/editor")
async def work(visit: Visit) -> Response:
    entered, step = visit.entered, visit.entered.text("step")
    colony, name = entered.text("colony"), entered.text("name").strip()
    desk = _Desk(colony, name, bool(entered.text("new")), list(await intents_of(visit)))
    desk.text, desk.rest, desk.config = map(entered.text, ("text", "rest", "config"))
    try:
        if "text" not in entered.texts:
            desk.read_fields(entered, whole=step != "yaml")
        if step == "yaml":
            desk.form = None
        elif step == "fields":
            if not desk.show_fields():
                message = "This forge uses more than the fields can hold. Go on as YAML."
                raise ColonyError("invalid_input", message)
        else:
            await _load(visit, desk, entered)
            if step == "submit":
                return await _submit(visit, desk)
            if step == "try":
                await _try(visit, desk)
    except ColonyError as error:
        visit.error = error
    return await _show(visit, desk)


async def _load(visit: Visit, desk: _Desk, entered: Entered | None) -> None:
    if not desk.name:
        raise ColonyError("invalid_input", "Give the forge a name, such as sort_tickets.")
    forges = (await visit.ask(config.get_config, colony=desk.colony))["forges"]
    if desk.is_new and any(each.startswith(f"{desk.name}@") for each in forges):
        message = f"There is a forge '{desk.name}' already. Choose another name, or edit that one."
        raise ColonyError("invalid_input", message)
    loaded = await visit.ask(try_forge, colony=desk.colony, name=desk.name, text=desk.text)
    desk.trial, desk.offered = Form("trial", loaded["input"], "Input"), loaded["offered"]
    if entered and entered.text("tried"):
        desk.trial.entered = entered


async def _try(visit: Visit, desk: _Desk) -> None:
    assert desk.trial
    try:
        params = await asyncio.to_thread(desk.trial.read, visit.entered) or {}
        forge = {"colony": desk.colony, "name": desk.name, "text": desk.text}
        outcome = await visit.ask(try_forge, input=params, **forge)
    except ColonyError as error:
        if error.code == "invalid_input":
            desk.trial.explain(error)
        raise
    desk.outcome = outcome | {"shown": await present(outcome["result"], params)}


async def _submit(visit: Visit, desk: _Desk) -> Response:
    try:
        return await propose(visit, desk.colony, {"forges": {desk.name: desk.text}})
    except ColonyError as error:
        if error.code != "config_conflict":
            raise
        desk.config = (await visit.ask(config.get_config, colony=desk.colony))["config"]
        message = (
            "The colony has been changed since you opened this forge. Its history says how. "
            "Submit again to replace the forge with your draft all the same."
        )
        raise ColonyError(error.code, message) from None


async def _show(visit: Visit, desk: _Desk) -> Response:
    if visit.identity:
        visit.identity.require(*try_forge.roles)
    return await visit.show("editor", desk=desk, colonies=await own_colonies(visit))

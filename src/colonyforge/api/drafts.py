"""Reading YAML forges, and trying one that is not approved yet."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from colonyforge.api.operations import Name, Session, operation
from colonyforge.colonies.snapshot import MAX_DIFF
from colonyforge.errors import ColonyError
from colonyforge.governance.candidate import REPLAY, candidate
from colonyforge.governance.changes import Changes
from colonyforge.governance.forge_files import forge_files, forge_texts, may_hold_secret
from colonyforge.router.envelope import Request

TRIAL_SECONDS = 300


@operation("GET", "/v1/config/forges", ("approver",))
async def read_forges(session: Session, colony: Name) -> dict[str, Any]:
    """The text of a colony's YAML forges, by name. Only admins get one that may hold a secret."""
    found = await Changes(session.runtime).colony(colony)
    texts = forge_texts(found, session.runtime.project.snapshot)
    if session.identity.role != "admin":
        texts = {name: text for name, text in texts.items() if not may_hold_secret(text)}
    return {"forges": texts}


@operation("POST", "/v1/config/try", ("approver",))
async def try_forge(
    session: Session,
    colony: Name,
    name: Name,
    text: Annotated[str, Field(min_length=1, max_length=MAX_DIFF)],
    input: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Load a YAML forge as if it were approved, and with `input` rehearse it. Nothing acts.

    `offered` is false where router.yaml would have to list it before anyone could call it.
    """
    runtime = session.runtime
    files = forge_files(await Changes(runtime).colony(colony), {name: text})
    [path] = files
    async with candidate(runtime, files=files) as router:
        project = router.project
        forges = {forge.name: forge for forge in project.colonies[colony].forges}
        if name not in forges or not Path(forges[name].file).as_posix().endswith(path):
            message = f"The `name` in the text must be '{name}'. Change one of the two."
            raise ColonyError("invalid_input", message)
        loaded = {"input": forges[name].input.schema, "offered": name in project.intents}
        if input is None:
            return loaded
        written = project.snapshot.mapping(path)
        if session.identity.role != "admin" and (written.get("tools") or written.get("actions")):
            message = "Its tools call other forges, which an approver may not. An admin can try it."
            raise ColonyError("forbidden", message)
        request = Request(forges[name], input, REPLAY, timeout=TRIAL_SECONDS)
        request.approver = lambda _: True  # a plan; a rehearsal starts no side effect
        return loaded | (await router.execute(request)).envelope()

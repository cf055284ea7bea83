"""Having the model write the plan, and a person approve it."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError
from colonyforge.forges.blueprints.conversation import Conversation, as_text
from colonyforge.forges.blueprints.plans import MAX_WRITTEN_TASKS, Plan, read_plan
from colonyforge.forges.oversight import consent
from colonyforge.forges.shapes import closed_object

_EMBEDDED_TASKS = 4
_EDIT = Contract({"type": ["object", "array"]})

_FORMAT = f"""Do not do the work yet. Plan it, in as few tasks as it needs and at most \
{MAX_WRITTEN_TASKS}. Reply with only JSON in this form:
{{"@action": "plan", "query": "the request in brief", "main_task": "a title", \
"main_task_goal": "what must be achieved", "tasks": [{{"subtask_name": "a unique name", \
"subtask_goal": "what to do", "depends_on": ["names of the tasks whose results it needs"]}}]}}
A task sees the request and the results that it depends on. The last task gives the answer."""

_EMBEDDED_FORMAT = f"""Do not do the work yet. Split it into at most {_EMBEDDED_TASKS} steps. Each \
goal is one instruction. depends_on lists the earlier steps whose results it needs. Reply in JSON:
{{"tasks": [{{"subtask_name": "step 1", "subtask_goal": "...", "depends_on": []}}, \
{{"subtask_name": "step 2", "subtask_goal": "...", "depends_on": ["step 1"]}}]}}"""


class WrittenTask(BaseModel, extra="allow"):
    subtask_name: str
    subtask_goal: str
    depends_on: list[str] | str | None = None


class WrittenPlan(BaseModel):
    action: Literal["plan"] = Field(alias="@action")
    query: str = ""
    main_task: str = ""
    main_task_goal: str = ""
    tasks: list[WrittenTask]

    @model_validator(mode="after")
    def _can_be_followed(self) -> Self:
        """Checked as part of the reply, so that the model is told and a bad plan is never kept."""
        try:
            read_plan([task.model_dump() for task in self.tasks], written=True)
        except ColonyError as error:
            raise ValueError(error.message) from None
        return self


async def write_plan(talk: Conversation) -> Plan:
    """The plan that was approved. Its goals are text, and never templates."""
    work, embedded = talk.work, talk.trail.call.setting.model.embedded
    contract = _numbered_steps() if embedded else Contract.of(WrittenPlan)
    tools = [f"- {spec.name}: {spec.description}" for spec in work.toolbox.specs]
    parts = ["\n".join(["The tasks can use these tools:", *tools])] if tools else []
    feedback: list[str] = []
    while True:
        request = [*parts, *feedback, _EMBEDDED_FORMAT if embedded else _FORMAT]
        value = await talk.answer("\n\n".join(request), contract, use_tools=False)
        title = "Follow this plan?"
        while True:
            decision = await consent(talk.trail, "plan", title, value, _EDIT, work.policy)
            if not decision.approved:
                break
            try:
                return read_plan(decision.value, written=True)
            except ColonyError as error:
                title = f"The edit cannot be followed ({error}) Follow the original plan?"
        feedback.append(f"A person sent back this plan: {as_text(value)}\nWhy: {decision.comment}")


def _numbered_steps() -> Contract:
    """A small model garbles names. Under this grammar a step can only depend on earlier ones."""
    names = [f"step {number + 1}" for number in range(_EMBEDDED_TASKS)]
    steps = []
    for index, name in enumerate(names):
        needs: dict[str, Any] = {"type": "array", "maxItems": index}
        if index:
            needs["items"] = {"enum": names[:index]}
        goal = {"type": "string", "minLength": 3, "maxLength": 300}
        fields = {"subtask_name": {"const": name}, "subtask_goal": goal, "depends_on": needs}
        steps.append(closed_object(fields))
    tasks = {"type": "array", "prefixItems": steps, "minItems": 1, "maxItems": len(steps)}
    return Contract.of(closed_object({"tasks": tasks}))

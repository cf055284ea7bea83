"""A blueprint: the prompts, plan, tools and limits of a forge that is more than one question."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError, nearest
from colonyforge.forges.approval import ApprovalPolicy
from colonyforge.forges.blueprints.actions import attach
from colonyforge.forges.blueprints.budgets import Budget
from colonyforge.forges.blueprints.mcp_tools import McpServer
from colonyforge.forges.blueprints.plans import Plan, read_plan
from colonyforge.forges.blueprints.templates import Template
from colonyforge.forges.blueprints.tools import Target, as_target

BY_MODEL = ("model", "auto")

Tool = Target | Callable[..., Any]


class Blueprint:
    """A forge carries one out with `await ctx.follow(blueprint, **values)`.

    Every text in it is a template over those values, so pass a user's text as a value.

    - `prompt` opens every task. `persistent` and `approval` default to the forge's own.
    - `plan` is a list of tasks, an AIForge plan object, or "model".
    - `tools` are functions, forges, names of intents and `McpServer`s.
    - `result` is a prompt, or a function of the tasks' results by name (after `ctx`, if it likes).
    - `output` is the type or JSON Schema of the answer. `actions` maps its `@action` tags to
      callbacks, and what the callback returns is then returned in its place.
    """

    def __init__(
        self,
        prompt: str | Template,
        *,
        persistent: str | Template | None = None,
        plan: Any = None,
        tools: Sequence[Tool | McpServer] = (),
        approval: ApprovalPolicy | None = None,
        result: str | Template | Callable[..., Any] | None = None,
        output: Any = str,
        actions: Mapping[str, Tool] | None = None,
        budget: Budget | Mapping[str, Any] | None = None,
    ) -> None:
        if approval not in (None, "manual", "auto", "model"):
            raise ColonyError("invalid_project", "approval is manual, auto or model.")
        if isinstance(tools, str):
            raise ColonyError("invalid_project", f"tools is a list: write [{tools!r}].")
        self.prompt = Template.of(prompt)
        self.persistent = None if persistent is None else Template.of(persistent)
        self.model_plans = plan in BY_MODEL
        self.plan = None if plan is None or self.model_plans else fixed_plan(plan)
        self.goals = {
            goal: Template.of(goal)
            for goal in ([self.plan.goal, *(t.goal for t in self.plan.tasks)] if self.plan else [])
        }
        self.servers = [tool for tool in tools if isinstance(tool, McpServer)]
        self.tools = [as_target(tool) for tool in tools if not isinstance(tool, McpServer)]
        self.approval = approval
        self.result = Template.of(result) if isinstance(result, str) else result
        self.output = None if output is str else Contract.of(output)
        self.actions = attach(actions or {}, self.output)
        self.budget = budget if isinstance(budget, Budget) else _budget(budget or {})


def fixed_plan(plan: Any) -> Plan:
    if isinstance(plan, str):
        message = f"plan: give a list of tasks, or 'model' to have one written, not {plan!r:.40}."
        raise ColonyError("invalid_project", message)
    return plan if isinstance(plan, Plan) else read_plan(plan)


def _budget(limits: Mapping[str, Any]) -> Budget:
    for name in limits.keys() - Budget.__annotations__.keys():
        message = f"A budget has no '{name}'. {nearest(name, Budget.__annotations__)}"
        raise ColonyError("invalid_project", message)
    return Budget(**limits)

"""Carrying out a blueprint: plan, tasks, result, action."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from copy import copy
from dataclasses import replace
from typing import Any

from colonyforge.contracts import Contract
from colonyforge.contracts.signatures import parameters_of
from colonyforge.errors import ColonyError, Waiting
from colonyforge.forges import oversight
from colonyforge.forges.blocking import start
from colonyforge.forges.blueprints import actions
from colonyforge.forges.blueprints.blueprint import Blueprint
from colonyforge.forges.blueprints.budgets import Meter
from colonyforge.forges.blueprints.conversation import Conversation, Work, as_text
from colonyforge.forges.blueprints.planning import write_plan
from colonyforge.forges.blueprints.plans import Plan, Task
from colonyforge.forges.blueprints.templates import Template
from colonyforge.forges.blueprints.tools import Toolbox, note
from colonyforge.forges.call import Call
from colonyforge.forges.context import Context
from colonyforge.forges.holdings import plain
from colonyforge.forges.paths import Paths
from colonyforge.forges.trail import Trail

RESULTS = "results"
"""The name under which a result prompt finds the tasks' results."""


async def follow(outer: Trail, blueprint: Blueprint, values: Mapping[str, Any]) -> Any:
    prompt = blueprint.prompt.render(values)
    origin = await outer.parents()
    trail = Trail(_section(outer.call, prompt), origin, outer.branch)
    meter = Meter(trail.call, blueprint.budget)
    try:
        return await meter.in_time(_equip_and_work(trail, blueprint, values, prompt, meter))
    except Exception:
        outer.call.paths.release(trail.call.path)
        raise
    finally:
        outer.merge([trail], origin)
        outer.call.valid_until = min(outer.call.valid_until, trail.call.valid_until)


def _section(call: Call, prompt: str) -> Call:
    """The same call under a path of its own, so that a budget counts only these steps."""
    section = copy(call)
    section.path = call.locate("blueprint", prompt)
    section.held, section.parent, section.paths = call.held, call, Paths(section.path)
    return section


async def _equip_and_work(
    trail: Trail, blueprint: Blueprint, values: Mapping[str, Any], prompt: str, meter: Meter
) -> Any:
    forge = trail.call.forge
    own = blueprint.approval or forge.approval
    policy = oversight.policy_over(trail.call, own) or own
    persistent = blueprint.persistent.render(values) if blueprint.persistent else forge.persistent
    async with AsyncExitStack() as sessions:
        tools = list(blueprint.tools)
        for server in blueprint.servers:
            tools += await sessions.enter_async_context(server.forges())
        work = Work(prompt, persistent, Toolbox(trail.call, tools, policy), meter, policy)
        return await _work(work, trail, blueprint, values)


async def _work(work: Work, trail: Trail, blueprint: Blueprint, values: Mapping[str, Any]) -> Any:
    result, output = blueprint.result, blueprint.output
    # The shape of the output falls to the result prompt or handler, if there is one.
    shape = None if result else output
    plan = blueprint.plan and _filled_in(blueprint.plan, blueprint.goals, values)
    if blueprint.model_plans:
        plan = await write_plan(Conversation(work, trail, "plan"))
    if plan:
        plan = plan.with_one_end() if shape else plan
        results, told = await _run_tasks(work, trail, plan, shape)
        last = {task.name: results[task.name] for task in plan.last}
    else:
        talk = Conversation(work, trail, "answer")
        last = results = {"answer": await talk.answer("", shape)}
        told = {"answer": talk.handed_on(results["answer"])}

    if isinstance(result, Template):
        goal = result.render({**values, RESULTS: results})
        talk = Conversation(work, trail, "result", "" if RESULTS in result.names else _list(told))
        value = await talk.answer(goal, output, use_tools=False)
    elif result:
        value = await _handle(result, trail, results)
        if output is None:
            return value
        value = output.dump(value, "What the result handler returned")
    else:
        value = next(iter(last.values())) if len(last) == 1 else _list(last, "{}:")
    return await _conclude(work, trail, blueprint, value, told) if output else value


async def _conclude(
    work: Work, trail: Trail, blueprint: Blueprint, value: Any, results: Mapping[str, Any]
) -> Any:
    """The typed output, or what its action returns. An action sent back is chosen again."""
    output, feedback = blueprint.output, []
    assert output
    while True:
        typed = output.load(value, "invalid_output", "The model's reply")
        tagged = plain(typed)
        tag = tagged.get(actions.TAG) if isinstance(tagged, dict) else None
        if not (isinstance(tag, str) and tag in blueprint.actions):
            return typed
        try:
            return await actions.act(trail, blueprint.actions[tag], tagged, output, work.policy)
        except ColonyError as error:
            if "comment" not in error.details:
                raise
            feedback.append(f"You chose {as_text(value)}. {error}")
        talk = Conversation(work, trail, "result", _list(results))
        value = await talk.answer("\n".join([*feedback, "Choose again."]), output, use_tools=False)


async def _run_tasks(
    work: Work, trail: Trail, plan: Plan, shape: Contract | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each task starts once those that it depends on are done, and descends only from them.

    After a failure, those under way finish and no more start. While one waits for a person, the
    others go on. Returns the results, and what the model is told of them, in the plan's order.
    """
    call, total, last = trail.call, len(plan.tasks), plan.last
    drawn = [{"name": t.name, "goal": t.goal, "depends_on": t.depends_on} for t in plan.tasks]
    await note(trail, call.locate("plan", drawn), {"tasks": drawn}, "plan")
    origin = await trail.parents()
    results: dict[str, Any] = {}
    told: dict[str, Any] = {}
    branches: dict[str, Trail] = {}
    ended = {task.name: asyncio.Event() for task in plan.tasks}
    failures: list[Exception] = []
    pauses: list[Exception] = []

    async def carry_out(task: Task) -> None:
        try:
            for name in task.depends_on:
                await ended[name].wait()
            if failures or not all(name in results for name in task.depends_on):
                return
            tips = [tip for name in task.depends_on for tip in branches[name].tips]
            branch = branches[task.name] = Trail(
                call, tips or origin, f"{trail.branch}/{task.name}"
            )
            earlier = _list({name: told[name] for name in task.depends_on})
            goal = f"Your task now, and nothing else ({task.name}): {task.goal}"
            goal = f"The overall goal: {plan.goal}\n{goal}" if plan.goal else goal
            talk = Conversation(work, branch, task.name, earlier)
            results[task.name] = await talk.answer(goal, shape if task is last[-1] else None)
            told[task.name] = talk.handed_on(results[task.name])
            call.run.report("Tasks", len(results), total)
        except Waiting as pause:
            pauses.append(pause)
        except ColonyError as error:
            error.details.setdefault("task", task.name)
            failures.append(error)
        except Exception as error:
            failures.append(error)
        finally:
            ended[task.name].set()

    call.run.report("Tasks", 0, total)
    async with asyncio.TaskGroup() as group:
        for task in plan.tasks:
            group.create_task(carry_out(task))
    if failures or pauses:
        trail.merge(branches.values(), origin)
        raise (failures or pauses)[0]
    trail.merge([branches[task.name] for task in last], origin)
    return {name: results[name] for name in ended}, {name: told[name] for name in ended}


def _filled_in(plan: Plan, goals: Mapping[str, Template], values: Mapping[str, Any]) -> Plan:
    tasks = tuple(replace(task, goal=goals[task.goal].render(values)) for task in plan.tasks)
    return Plan(tasks, goals[plan.goal].render(values))


async def _handle(handler: Callable[..., Any], trail: Trail, results: dict[str, Any]) -> Any:
    takes_context = len(parameters_of(handler)) > 1
    return await start(handler, *([Context(trail)] if takes_context else []), results)


def _list(results: Mapping[str, Any], heading: str = "The result of '{}':") -> str:
    return "\n\n".join(f"{heading.format(name)}\n{as_text(item)}" for name, item in results.items())

"""A plan: tasks and what each waits for, read from any of its spellings and checked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from colonyforge.errors import ColonyError, nearest
from colonyforge.files.structured import Location

MAX_TASKS = 1000
MAX_WRITTEN_TASKS = 32
"""For a plan that a model writes."""

_MAX_NAME = 200
_MAX_LEVELS = 8
_PLAN_KEYS = ("@action", "query", "main_task", "main_task_goal", "tasks")
_SPELLINGS = {
    "name": ("name", "subtask_name", "sub_subtask_name"),
    "goal": ("goal", "prompt", "subtask_goal", "sub_subtask_goal"),
    "depends_on": ("depends_on",),
    "parts": ("sub_subtasks", "tasks"),
}
_MEANINGS = {key: meaning for meaning, keys in _SPELLINGS.items() for key in keys}


@dataclass(frozen=True)
class Task:
    name: str
    goal: str
    depends_on: tuple[str, ...]
    at: Mapping[str, Location]
    """Where its `name`, `goal` and `depends_on` stand in what it was read from."""


@dataclass(frozen=True)
class Plan:
    tasks: tuple[Task, ...]
    goal: str = ""

    @property
    def last(self) -> list[Task]:
        """The tasks that no other depends on."""
        needed = {name for task in self.tasks for name in task.depends_on}
        return [task for task in self.tasks if task.name not in needed]

    def with_one_end(self) -> Plan:
        """The same plan, in which the last of the last tasks also waits for the others."""
        *others, end = self.last
        joined = replace(end, depends_on=(*end.depends_on, *(task.name for task in others)))
        return replace(self, tasks=tuple(joined if task is end else task for task in self.tasks))


class _Need(NamedTuple):
    """A dependency as it is written, and the task inside which it is looked for first."""

    name: str
    scope: str = ""


def read_plan(value: Any, *, written: bool = False) -> Plan:
    """A list of tasks or an AIForge plan object. A fault's place is in the error's `at`.

    A plan `written` by a model has the lower limit on its size, and may hold other keys.
    """
    at: Location = ()
    goal = ""
    if isinstance(value, Mapping):
        if not written:
            _check_keys(value, _PLAN_KEYS, ())
        goal, value, at = value.get("main_task_goal") or "", value.get("tasks"), ("tasks",)
    if not isinstance(value, list | tuple) or not value or not isinstance(goal, str):
        raise _fault("a plan is a list of tasks, each with a name and a goal.", at)
    limit = MAX_WRITTEN_TASKS if written else MAX_TASKS
    tasks: dict[str, Task] = {}
    needs: dict[str, list[_Need]] = {}
    for task, its_needs in _flatten(value, at, (), [], written):
        if task.name in tasks:
            raise _fault(f"two tasks are named '{task.name}'. Rename one.", task.at["name"])
        if len(tasks) == limit:
            raise _fault(f"a plan may have at most {limit} tasks.", task.at["name"])
        tasks[task.name], needs[task.name] = task, its_needs
    linked = [
        replace(task, depends_on=tuple({_find(n, task, tasks): None for n in needs[name]}))
        for name, task in tasks.items()
    ]
    try:
        TopologicalSorter({task.name: task.depends_on for task in linked}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        message = f"the tasks form a cycle: {' -> '.join(cycle)}. Remove one dependency."
        raise _fault(message, tasks[cycle[0]].at["depends_on"]) from None
    return Plan(tuple(linked), goal)


def _flatten(
    items: Sequence[Any], at: Location, within: tuple[str, ...], after: list[_Need], written: bool
) -> Iterator[tuple[Task, list[_Need]]]:
    """A task's parts are named `task/part`. They wait for what it waits for, and it for them."""
    if len(within) >= _MAX_LEVELS:
        raise _fault(f"tasks may be nested at most {_MAX_LEVELS} deep.", at)
    scope = "/".join(within)
    previous: list[_Need] = []
    for index, item in enumerate(items):
        fields, places = _fields(item, (*at, index), written)
        names = (*within, str(fields.get("name", f"task {index + 1}")).strip())
        goal, parts = fields.get("goal"), fields.get("parts") or []
        named = fields.get("depends_on") or []
        named = named if isinstance(named, list | tuple) else [named]
        needs = [*after, *(_Need(str(name).strip(), scope) for name in named)]
        if isinstance(item, str):  # bare sentences read as steps in order
            needs += previous
        if not 0 < len(names[-1]) <= _MAX_NAME:
            raise _fault(f"a task's name has 1 to {_MAX_NAME} characters.", places["name"])
        if not (isinstance(goal, str) and goal.strip()):
            raise _fault(f"the task '{names[-1]}' needs a goal, as text.", places["goal"])
        if not isinstance(parts, list | tuple):
            raise _fault(f"the parts of '{names[-1]}' must be a list of tasks.", places["parts"])
        for part in _flatten(parts, places["parts"], names, list(needs), written) if parts else ():
            needs.append(_Need(part[0].name))
            yield part
        task = Task("/".join(names), goal, (), places)
        previous = [_Need(task.name)]
        yield task, needs


def _fields(item: Any, at: Location, written: bool) -> tuple[dict[str, Any], dict[str, Location]]:
    places = dict.fromkeys(_SPELLINGS, at)
    if isinstance(item, str):
        return {"goal": item}, places
    if not isinstance(item, Mapping):
        raise _fault("a task has a name, a goal, and perhaps depends_on.", at)
    if not written:
        _check_keys(item, list(_MEANINGS), at)
    fields: dict[str, Any] = {}
    for key, value in item.items():
        if (meaning := _MEANINGS.get(key)) and value is not None:
            if meaning in fields:
                raise _fault(f"'{key}' repeats '{places[meaning][-1]}'. Keep one.", (*at, key))
            fields[meaning], places[meaning] = value, (*at, key)
    return fields, places


def _find(need: _Need, task: Task, tasks: Mapping[str, Task]) -> str:
    """A name means the nearest task: a sibling, one further out, or the only part so named."""
    name, scope = need
    while scope:
        if (near := f"{scope}/{name}") in tasks and near != task.name:
            return near
        scope = scope.rpartition("/")[0]
    if name in tasks:
        return name
    if len(parts := [other for other in tasks if other.endswith(f"/{name}")]) == 1:
        return parts[0]
    name = name[:_MAX_NAME]
    message = f"'{task.name}' depends on '{name}', which is not a task. {nearest(name, tasks)}"
    raise _fault(message, task.at["depends_on"])


def _check_keys(item: Mapping[str, Any], known: Sequence[str], at: Location) -> None:
    for key in item:
        if key not in known:
            raise _fault(f"'{key}' is not a known field. {nearest(str(key), known)}", (*at, key))


def _fault(message: str, at: Location) -> ColonyError:
    return ColonyError("invalid_project", f"plan: {message}", at=list(at))

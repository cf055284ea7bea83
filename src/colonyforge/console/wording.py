"""The API's names and figures in plain words."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

STATES = {
    "queued": ("Starting", "busy"),
    "running": ("Running", "busy"),
    "waiting": ("Waiting for a decision", "warn"),
    "finished": ("Finished", "good"),
    "failed": ("Failed", "bad"),
    "interrupted": ("Interrupted", "warn"),
    "cancelled": ("Cancelled", "plain"),
    "outcome_unknown": ("Outcome unknown", "warn"),
    "withdrawn": ("Withdrawn", "bad"),
    "valid": ("Valid", "good"),
    "expired": ("Expired", "warn"),
    "revoked": ("Revoked", "bad"),
    "erased": ("Erased", "plain"),
    "pending": ("Waiting for a decision", "warn"),
    "applied": ("Applied", "good"),
    "rejected": ("Rejected", "bad"),
    "stale": ("Out of date", "plain"),
    "healthy": ("Healthy", "good"),
    "idle": ("Idle", "plain"),
    "errors": ("Some errors", "warn"),
    "frozen": ("Frozen", "bad"),
    "learning": ("Learning what is usual", "plain"),
    "steady": ("Steady", "good"),
    "shifted": ("Answers have shifted", "warn"),
    "drifted": ("Drifted", "bad"),
    "ignored": ("Not watched", "plain"),
    "critical": ("Critical", "bad"),
    "high": ("High", "bad"),
    "medium": ("Medium", "warn"),
    "low": ("Low", "plain"),
    "same": ("Same", "good"),
    "changed": ("Different", "warn"),
    "broke": ("Now fails", "bad"),
    "skipped": ("Skipped", "plain"),
}
"""What to call each, and its tone."""

KINDS = {
    "evidence": "Fact",
    "knowledge": "Knowledge",
    "input": "Input",
    "reply": "Model reply",
    "exchange": "Outside call",
    "check": "Check",
    "effect": "Action",
    "answer": "Answer",
    "failure": "Failure",
    "join": "Steps joined",
    "config": "Configuration",
    "change": "Change",
    "token": "Token or sign-in",
    "pack": "Evidence pack",
    "handover": "Hand-over",
    "request": "Approval request",
    "decision": "Decision",
    "memory": "Memory",
    "revocation": "Revocation",
    "erasure": "Erasure",
    "cancellation": "Cancellation",
    "upload": "Upload",
    "task": "Worker's task",
}

RULES = {
    "spaces": "Stray spaces",
    "formula": "Spreadsheet formula",
    "missing": "Stands for nothing",
    "number": "Number format",
    "date": "Date format",
    "choice": "An allowed value",
    "type": "Kind of value",
    "spelling": "Spelling",
    "dependency": "Other rows agree",
    "shifted": "Wrong column",
    "model": "The model's advice",
}
"""Why `clean` repaired a cell."""

HEADINGS = {"subtask_name": "Task", "subtask_goal": "Goal", "main_task_goal": "Overall goal"}
"""For the keys of a plan that a model wrote."""

NOTICES = {
    "signed_out": "You have signed out.",
    "approve": "Approved. The run goes on.",
    "edit": "Approved with your edits. The run goes on.",
    "revise": "Sent back with your comment.",
    "reject": "Rejected.",
    "resumed": "Resumed. Finished steps are not done again.",
    "settled": "Recorded. Whoever started the run can now resume it.",
    "proposed": "Submitted. It takes effect once it is approved.",
    "applied": "The change is in effect.",
    "replayed": "Recent runs were replayed. The report is below.",
    "revoked": "Revoked, with everything that came from it.",
    "freeze": "Frozen. It refuses every call until it is unfrozen.",
    "unfreeze": "Unfrozen. It answers again.",
}

PROBLEMS = {
    "forbidden": "You may not do that",
    "not_found": "There is nothing here",
    "too_large": "That is too large",
}


def label(name: object) -> str:
    """`max_tokens` as "Max tokens"."""
    text = str(name).replace("_", " ").strip() or str(name)
    return text[:1].upper() + text[1:]


def heading(key: str) -> str:
    return HEADINGS.get(key) or label(key)


def what(record: dict[str, Any]) -> tuple[str, str]:
    """What sort of record it is, and which."""
    if record["kind"] == "change" and record["intent"].startswith("drift-"):
        return "Drift watch", record["intent"].removeprefix("drift-")
    return KINDS[record["kind"]], "" if record["kind"] in ("pack", "handover") else record["intent"]


def question(title: str) -> str:
    return re.sub(r"^Call '(.*)', which has side effects\?$", r"Take the action “\1”?", title)


def without_commands(message: str) -> str:
    """Without the advice to look something up in a terminal."""
    return re.sub(r" `colony [^`]*` shows [^.]*\.$", "", message)


def with_fields(message: str) -> str:
    """The options that a built-in's message names, as its form names them."""
    return re.sub(r"(?<= )--([a-z]+)\b", lambda found: f"“{label(found[1])}”", message)


def diff_lines(diff: str) -> Iterator[tuple[str, str]]:
    """Each line of a unified diff with its class, and its markers in words."""
    for name, line in re.findall(r"--- (.+)\n\+\+\+ \1(?=\n@@)|(.+)", diff):
        if name:
            yield "file", name
        elif place := re.fullmatch(r"@@ \S+ \+(\d+)\S* @@", line):
            yield "muted", f"From line {max(1, int(place[1]))}"
        else:
            yield {"+": "added", "-": "removed"}.get(line[0], ""), line


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    if seconds < 1:
        return f"{max(1, seconds * 1000):.0f} ms"
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 120 else f"{minutes / 60:,.1f} h"


def share(fraction: float) -> str:
    """Never rounded up to all, or down to nothing."""
    return "under 1%" if 0 < fraction < 0.01 else f"{int(fraction * 100)}%"


def with_code(text: str) -> Markup:
    """Messages mark commands and names with backticks."""
    parts = enumerate(re.split(r"`([^`\n]+)`", text))
    return Markup().join(
        Markup("<code>%s</code>") % part if odd % 2 else part for odd, part in parts
    )


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


def columns(rows: list[Any]) -> list[str]:
    """The headings under which a list reads well as a table, if it does."""
    if not all(isinstance(row, dict) for row in rows):
        return []
    names = list({name: None for row in rows for name in row})
    return names if len(names) <= 8 else []


FILTERS: dict[str, Callable[..., Any]] = {
    "label": label,
    "heading": heading,
    "counted": count,
    "duration": duration,
    "share": share,
    "with_code": with_code,
    "json": as_json,
    "columns": columns,
    "number": "{:,}".format,
    "segment": lambda text: quote(text, safe=""),
}

"""The one error type. Its code is stable; its message names the cause and the fix."""

import os
import re
import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any, Literal, get_args

Code = Literal[
    "invalid_input",
    "invalid_project",
    "unsupported_version",
    "unauthenticated",
    "forbidden",
    "not_found",
    "idempotency_conflict",
    "outcome_unknown",
    "config_conflict",
    "cancelled",
    "waiting",
    "declined",
    "rejected",
    "evidence_erased",
    "too_large",
    "rate_limited",
    "evidence_missing",
    "evidence_stale",
    "evidence_revoked",
    "intent_unclear",
    "invalid_output",
    "model_truncated",
    "model_refused",
    "model_unavailable",
    "forge_failed",
    "colony_frozen",
    "colony_unavailable",
    "ledger_unavailable",
    "timeout",
]

MODEL_FAULTS = ("invalid_output", "model_truncated", "model_refused", "model_unavailable")
"""The ways in which a question to a model gets no usable reply."""


class ColonyError(Exception):
    """A named failure. `details` holds JSON values that a program can act on."""

    def __init__(self, code: Code, message: str, /, **details: Any) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details = details

    def __str__(self) -> str:
        return self.message

    def envelope(self) -> dict[str, Any]:
        """The error as `--json` prints it and HTTP sends it."""
        error = {"code": self.code, "message": self.message, "details": self.details}
        return {"status": "error", "error": error}

    @staticmethod
    def from_envelope(envelope: dict[str, Any]) -> ColonyError | None:
        """The error that another process sent, or None if that is not what this is."""
        match envelope:
            case {"status": "rejected", "reason": "fact_mismatch" | "intent_mismatch" as reason}:
                claims = envelope.get("claims")
                return Rejected(
                    reason, claims if isinstance(claims, list) else [], envelope.get("evidence_id")
                )
            case {"status": "waiting", "run_id": str(run_id)}:
                return Waiting(run_id, str(envelope.get("title", ""))[:500])
            case {"status": "error", "error": {"code": code, **rest}} if code in get_args(Code):
                details = rest.get("details")
                message = str(rest.get("message", code))[:2000]
                return ColonyError(code, message, **(details if isinstance(details, dict) else {}))
        return None


class Waiting(ColonyError):
    """Not a failure: the run needs a person, holds nothing meanwhile, and goes on when resumed."""

    def __init__(self, run_id: str, title: str) -> None:
        message = f"Waiting for a person: {title}\nTo go on: colony runs approve {run_id}"
        super().__init__("waiting", message, run_id=run_id)
        self.run_id = run_id
        self.title = title

    def envelope(self) -> dict[str, Any]:
        return {"status": "waiting", "run_id": self.run_id, "title": self.title}


class Rejected(ColonyError):
    """A sandbox did not let an outside model's answer through."""

    def __init__(self, reason: str, claims: list[Any], evidence_id: str | None) -> None:
        why = (
            "is not borne out by the evidence" if reason == "fact_mismatch" else "misses the intent"
        )
        found = {"reason": reason, "claims": claims, "evidence_id": evidence_id}
        super().__init__("rejected", f"The answer {why} ({reason}).", **found)

    def envelope(self) -> dict[str, Any]:
        return {"status": "rejected", **self.details}


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that helps with a name that does not exist: the closest one, or the choices."""
    choices = sorted(known)
    if close := get_close_matches(word, choices, n=1):
        return f"Did you mean '{close[0]}'?"
    if not choices:
        return "There are none."
    more = ", ..." if len(choices) > 12 else "."
    return f"Choose from: {', '.join(choices[:12])}{more}"


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Call this before importing a library that the base install leaves out."""
    if find_spec(module) is None:
        raise ColonyError("invalid_project", f"{purpose} {needs_extra(extra)}")


def needs_extra(extra: str) -> str:
    """The end of a sentence about whatever could not be done without it."""
    from importlib.metadata import PackageNotFoundError, requires

    try:
        required = [line.partition(";") for line in requires("colonyforge") or ()]
    except PackageNotFoundError:
        required = []
    marker = re.compile(f"extra == ['\"]{extra}['\"]")
    packages = [package.strip() for package, _, when in required if marker.search(when)]
    pip = [sys.executable, "-m", "pip", "install"]
    if find_spec("pip") is None:  # as in an environment that uv made
        pip = ["uv", "pip", "install", "--python", sys.executable]
    return f"needs the `{extra}` extra. Run: {shlex.join(pip + (packages or [f'.[{extra}]']))}"


def redact(text: str) -> str:
    """Take secrets out of another library's message before it is shown or recorded."""
    for name, value in os.environ.items():
        if len(value) >= 8 and re.search("KEY|TOKEN|SECRET|PASSWORD", name.upper()):
            text = text.replace(value, f"${name}")
    return re.sub(r"://[^/\s:@]{0,200}:[^/\s@]{1,500}@", "://***@", text)

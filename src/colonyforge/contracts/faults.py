"""A validator's complaints, reworded so that each names its field and stays short."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jsonschema_rs

from colonyforge.errors import nearest

_MAX_MESSAGE = 240


class Fault(NamedTuple):
    """One way in which a value breaks a contract."""

    at: tuple[str | int, ...]
    message: str

    def __str__(self) -> str:
        return f"{field_name(self.at)}: {self.message}" if self.at else self.message


def field_name(at: Sequence[str | int]) -> str:
    """A location as people write it, such as `orders[2].amount`."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in at)
    return "".join(parts).removeprefix(".")


def likeliest_cause(faults: Sequence[Fault]) -> Fault:
    """A misspelt key also shows up as a missing one; the misspelling is the cause."""
    return min(faults, key=lambda fault: fault.message == "is required")


def explain(error: jsonschema_rs.ValidationError, schema: Any) -> Iterator[Fault]:
    """The faults behind one error of `schema`."""
    at = tuple(error.instance_path)
    match error.kind.name:
        case "required":
            yield Fault((*at, error.kind.value), "is required")
        case "additionalProperties" | "unevaluatedProperties":
            known = _properties(schema, error.schema_path[:-1])
            for key in error.kind.value:
                hint = f". {nearest(key[:100], known)}" if known else ""
                yield Fault((*at, _shorten(key)), f"is not a known field{hint}")
        case "anyOf" if branch := _only_fitting_branch(error):
            for inner in branch:
                yield from explain(inner, schema)
        case _:
            yield Fault(at, _shorten(error.message))


def _only_fitting_branch(
    error: jsonschema_rs.ValidationError,
) -> list[jsonschema_rs.ValidationError] | None:
    """For `Order | None` and the like, the errors of the one alternative that was meant."""
    branches = [
        branch
        for branch in error.kind.value
        if not any(inner.kind.name == "type" and inner.kind.value == ["null"] for inner in branch)
    ]
    return branches[0] if len(branches) == 1 else None


def _properties(schema: Any, path: Sequence[str | int]) -> list[str]:
    try:
        for part in path:
            schema = schema[part]
        return list(schema["properties"])
    except KeyError, IndexError, TypeError:
        return []  # the path runs through another document


def _shorten(message: str) -> str:
    """A message quotes the offending value, which may be a whole book. Its end says why."""
    if len(message) <= _MAX_MESSAGE:
        return message
    return f"{message[:60]} ... {message[60 - _MAX_MESSAGE :]}"

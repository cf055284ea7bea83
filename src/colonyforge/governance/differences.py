"""What an approver is shown of a change to files. It must be all that the change does."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from colonyforge.colonies.control import differences
from colonyforge.colonies.snapshot import MAX_DIFF, Snapshot
from colonyforge.errors import ColonyError

Differences = list[dict[str, Any]]


def of_files(before: Snapshot, after: Snapshot) -> Differences:
    return differences({"files": before.digests}, {"files": after.digests})


def is_of_file(difference: Mapping[str, Any]) -> bool:
    return bool(difference["parameter"].startswith("files."))


def of_edit(before: Snapshot, after: Snapshot) -> Differences:
    """With the parameters that an edit of colony.yaml moves, so that it can be found by them."""
    found = []
    for name in before.changed_in(after):
        if (path := PurePosixPath(name)).match("colonies/*/colony.yaml"):
            with suppress(ColonyError):  # the diff shows it, and it cannot be approved
                moved = differences(before.mapping(name), after.mapping(name))
                found += [each | {"colony": path.parent.name} for each in moved]
    return found + of_files(before, after)


def with_outranking(found: Differences, overrides: Callable[[str], dict[str, Any]]) -> Differences:
    """An edit of a parameter that a change has set does nothing, so it says what it `stays`."""
    marked = []
    for each in found:
        approved, name = overrides(each["colony"]) if "colony" in each else {}, each["parameter"]
        outranked = name in approved and approved[name] != each["after"]
        marked.append(each | {"stays": approved[name]} if outranked else each)
    return marked


def colonies_reached(before: Snapshot, after: Snapshot) -> list[str]:
    """Those whose configuration an edit moves. A file that they share moves them all."""
    paths = (path.split("/") for path in (*before.files, *after.files))
    names = {parts[1] for parts in paths if parts[0] == "colonies" and parts[2:]}
    return sorted(name for name in names if before.of_colony(name) != after.of_colony(name))


def whole_diff(before: Snapshot, after: Snapshot, submitted: Iterable[str]) -> str:
    """The diff, unless it would keep from the approver a new line of the `submitted` files."""
    diff = _uncut(before, after)
    for name in submitted:
        known = set((before.text(name) or "").splitlines())
        for number, line in _masked(name, after.text(name)):
            if line not in known:
                message = (
                    f"{name}:{number}: this looks like a secret, so the approver would not be "
                    "shown it. Name a variable, as ${NAME}, or reword it."
                )
                raise ColonyError("invalid_input", message)
    return diff


def refuse_secrets(name: str, text: str | None) -> None:
    """A change keeps each file's text before and after, and the ledger must hold no secret."""
    for number, _ in _masked(name, text):
        message = (
            f"{name}:{number}: this looks like a secret, and a change would record it. "
            "Edit the file itself, and keep the secret in a variable."
        )
        raise ColonyError("invalid_input", message)


def _masked(name: str, text: str | None) -> list[tuple[int, str]]:
    """The numbered lines that a diff would not show as they are."""
    alone = Snapshot({name: text.encode()} if text else {})
    shown = set(_uncut(Snapshot({}), alone).splitlines())
    lines = enumerate((alone.text(name) or "").splitlines(), 1)
    return [(number, line) for number, line in lines if f"+{line}" not in shown]


def _uncut(before: Snapshot, after: Snapshot) -> str:
    if len(diff := before.diff(after)) > MAX_DIFF:
        message = f"An approver is shown at most {MAX_DIFF:,} characters. Edit the file itself."
        raise ColonyError("too_large", message)
    return diff

"""What the ledger knows about a colony's drift. These records hold ids and figures, and no content.

They name evidence without descending from it, so one erased output takes only itself out of a
baseline.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import Any, Literal

import msgspec

from colonyforge.colonies.colony import Colony
from colonyforge.colonies.control import HISTORY
from colonyforge.governance.differences import is_of_file
from colonyforge.governance.drift.looks import Look
from colonyforge.ledger import Entry, Evidence, Ledger, Record, format_time, now
from colonyforge.router.access import Identity
from colonyforge.runtime import Runtime

DRIFT = Identity("drift", "admin")

# A change to these alone cannot alter an output, so it must not excuse a drift that is under way.
_HARMLESS = ("drift.", "limits.")


class Check(msgspec.Struct, omit_defaults=True):
    """Where a colony stood after a check. A look stands until a later one replaces it."""

    since: int
    """The index of the approval or unfreezing that began this baseline, or 0."""
    traffic: Look | None = None
    canaries: Look | None = None
    looked_at: list[str] = []
    """Which of those two are this check's own."""
    note: str = ""
    tokens: int = 0
    config: str = ""
    canaries_ran: int = 0
    """When, under `config`."""
    newest_sample: str = ""
    time: int = 0

    @property
    def score(self) -> float:
        return max((look.score for look in (self.traffic, self.canaries) if look), default=0.0)

    @property
    def state(self) -> Literal["learning", "steady", "shifted", "drifted"]:
        if self.canaries and self.canaries.shifted:
            return "drifted"
        if self.traffic and self.traffic.shifted:
            return "shifted"
        return "steady" if self.traffic or self.canaries else "learning"


def key(name: str, colony: str = "") -> str:
    return f"drift:{name}:{colony}"


async def write(
    ledger: Ledger, name: str, colony: str, data: Any, also: Sequence[str] = ()
) -> None:
    record = Record("change", f"drift-{name}", colony, DRIFT.name)
    await ledger.append(Entry(record, {"data": data}, [key(name, colony), *also]))


def usable(evidence: Evidence | None) -> bool:
    """Expiry bars no audit, but what was revoked or erased is no yardstick."""
    return evidence is not None and evidence.state in ("valid", "expired")


def checks(ledger: Ledger, colony: str) -> Iterator[Check]:
    """Newest first."""
    for found in filter(usable, ledger.walk(key("check", colony))):
        yield _check(found)


def last_check(ledger: Ledger, colony: str) -> Check | None:
    found = ledger.latest(key("check", colony))
    return _check(found) if found and usable(found) else None


def _check(found: Evidence) -> Check:
    return msgspec.convert(found.data | {"time": found.record.time}, Check)


def looks_within(ledger: Ledger, colony: str, since: int, window: int, kind: str) -> int:
    start = now() - window
    lately = takewhile(lambda c: c.since == since and c.time > start, checks(ledger, colony))
    return sum(kind in check.looked_at for check in lately)


def beginning(ledger: Ledger, colony: str) -> Evidence | None:
    """The last approval or unfreezing. An edit that was only noticed begins nothing."""

    def may_begin(record: Record) -> bool:
        return record.name in ("applied", "unfrozen") and record.colony in (colony, "")

    def bears_on_outputs(parameter: str) -> bool:
        if parameter.startswith("files.colonies/"):
            return parameter.startswith(f"files.colonies/{colony}/")
        return not parameter.startswith(_HARMLESS)

    for change in filter(usable, ledger.walk(HISTORY, may_begin)):
        # An edit also lists the parameters that it moves, which may be another colony's.
        own = (
            each for each in change.data["differences"] if change.record.colony or is_of_file(each)
        )
        if any(bears_on_outputs(each["parameter"]) for each in own):
            return change
    return None


def watched(runtime: Runtime) -> list[Colony]:
    own = (colony for colony in runtime.project.colonies.values() if colony.folder)
    return [colony for colony in own if colony.file.drift.action != "ignore"]


def scores(runtime: Runtime) -> dict[str, float]:
    """Each watched colony's score at its last check. It reads one record for each."""
    lasts = {each.name: last_check(runtime.ledger, each.name) for each in watched(runtime)}
    return {name: last.score if last else 0.0 for name, last in lasts.items()}


def status(ledger: Ledger, colony: Colony, limit: int) -> dict[str, Any]:
    """A colony's state, and its last checks with the oldest first."""
    history = list(islice(checks(ledger, colony.name), limit))
    began, settings = beginning(ledger, colony.name), colony.file.drift
    since = began.index if began else 0
    last = history[0] if history and history[0].since == since else Check(since)
    return _describe(last) | {
        "colony": colony.name,
        "state": "ignored" if settings.action == "ignore" else last.state,
        "frozen": colony.frozen,
        "threshold": settings.threshold,
        "baseline_since": format_time(began.record.time) if began else None,
        "history": [_describe(check) for check in reversed(history)],
    }


def _describe(check: Check) -> dict[str, Any]:
    return {
        "timestamp": format_time(check.time) if check.time else None,
        "state": check.state,
        "score": check.score,
        "traffic": msgspec.to_builtins(check.traffic),
        "canaries": msgspec.to_builtins(check.canaries),
        "tokens": check.tokens,
        "note": check.note,
    }

"""What goes into the router and what comes out."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.files.structured import MAX_NESTING
from colonyforge.forges.forge import Forge
from colonyforge.forges.run import Progress, Usage
from colonyforge.ledger import Record, format_time
from colonyforge.router.access import LOCAL, Identity

MAX_KEY_LENGTH = 256


class Request(msgspec.Struct, gc=False):
    """One request for an intent, or for a forge that the caller holds."""

    target: str | Forge[Any]
    input: Any
    caller: Identity = LOCAL
    version: str | None = None
    evidence: Mapping[str, str] | None = None
    subject: str | None = None
    key: str | None = None
    timeout: float | None = None
    on_progress: Callable[[Progress], None] | None = None
    remote: bool = False
    """It came over a network, where a retry is to be expected, so side effects need a key."""


class Outcome:
    """An answer that has passed its contract and is on disk."""

    __slots__ = ("_forge", "_record", "result", "usage")

    def __init__(self, result: Any, record: Record, usage: Usage, forge: Forge[Any]) -> None:
        self.result = result
        """The answer as JSON."""
        self.usage = usage
        self._record = record
        self._forge = forge

    @property
    def value(self) -> Any:
        """The answer as the forge's return type."""
        return self._forge.output.typed(self.result)

    @property
    def evidence_id(self) -> str:
        return self._record.id

    @property
    def colony(self) -> str:
        """The colony that answered, which may be a fallback."""
        return self._record.colony

    @property
    def valid_until(self) -> str:
        return format_time(self._record.valid_until or 0)

    def envelope(self) -> dict[str, Any]:
        """The answer as `--json` prints it and HTTP sends it."""
        record = self._record
        return {
            "status": "ok",
            "result": self.result,
            "evidence_id": record.id,
            "colony": record.colony,
            "version": record.version,
            "config": record.config,
            "valid_until": self.valid_until,
            "usage": msgspec.structs.asdict(self.usage),
        }

    def __repr__(self) -> str:
        return f"Outcome(result={self.result!r}, evidence_id={self.evidence_id!r})"


def check_nesting(value: Any, encoded: bytes) -> None:
    """Refuse a value that is nested past the limit. Most have too few brackets to need a walk."""
    if encoded.count(b"[") + encoded.count(b"{") <= MAX_NESTING:
        return
    level = [value]
    for _ in range(MAX_NESTING):
        inner = (part.values() if isinstance(part, dict) else part for part in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
        if not level:
            return
    raise too_deep()


def too_deep() -> ColonyError:
    return ColonyError("too_large", f"The input is nested more than {MAX_NESTING} levels deep.")

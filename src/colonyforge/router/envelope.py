"""What goes into the router and what comes out."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

import msgspec

from colonyforge.colonies.colony import Colony
from colonyforge.forges.forge import Forge
from colonyforge.forges.run import ORDINARY, Mode, Progress, Usage
from colonyforge.ledger import Record, format_time, parse_time
from colonyforge.router.access import LOCAL, Identity

MAX_KEY_LENGTH = 256

WATCHER: ContextVar[Callable[[Progress], None] | None] = ContextVar("watcher", default=None)
"""For an interface whose requests an operation makes: operations take only JSON."""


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
    on_progress: Callable[[Progress], None] | None = msgspec.field(default_factory=WATCHER.get)
    remote: bool = False
    """It came over a network, where a retry is to be expected, so side effects need a key."""
    upstream: str = ""
    hops: int = 0
    within: Colony | None = None
    """The colony for a forge that belongs to none."""
    mode: Mode = ORDINARY
    approver: Callable[..., Any] | None = None
    subject_key: str = ""
    key_scope: str = ""
    """The intent that the key is scoped to, where the target only leads to it."""
    admitted: bool = False
    """It is rebuilt from the ledger, so its caller's right to its evidence is settled."""


class Outcome(msgspec.Struct, gc=False):
    """An answer that has passed its contract and is on disk."""

    result: Any
    """The answer as JSON."""
    evidence_id: str
    colony: str
    """The colony that answered, which may be a fallback."""
    version: str
    config: str
    usage: Usage
    expires: int = 0
    contract: Any = None
    understood: dict[str, Any] | None = None
    """For free text: the intent that was picked, the confidence and the extracted input."""

    @classmethod
    def of(cls, result: Any, record: Record, usage: Usage, forge: Forge[Any]) -> Outcome:
        version, until = record.version, record.valid_until or 0
        return cls(
            result, record.id, record.colony, version, record.config, usage, until, forge.output
        )

    @classmethod
    def from_envelope(cls, envelope: dict[str, Any]) -> Outcome:
        return msgspec.convert(envelope | {"expires": parse_time(envelope["valid_until"])}, cls)

    @property
    def value(self) -> Any:
        """The answer as the forge's return type, where that is known."""
        return self.contract.typed(self.result) if self.contract else self.result

    @property
    def valid_until(self) -> str:
        return format_time(self.expires)

    def envelope(self) -> dict[str, Any]:
        """The answer as `--json` prints it and HTTP sends it."""
        envelope = {
            "status": "ok",
            "result": self.result,
            "evidence_id": self.evidence_id,
            "colony": self.colony,
            "version": self.version,
            "config": self.config,
            "valid_until": format_time(self.expires),
            "usage": msgspec.structs.asdict(self.usage),
        }
        return envelope | {"understood": self.understood} if self.understood else envelope

    def __repr__(self) -> str:
        return f"Outcome(result={self.result!r}, evidence_id={self.evidence_id!r})"

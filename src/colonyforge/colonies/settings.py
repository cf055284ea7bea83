"""colony.yaml."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, field_validator

from colonyforge.contracts import Contract
from colonyforge.errors import ColonyError, nearest
from colonyforge.forges.durations import seconds
from colonyforge.ledger import Policy
from colonyforge.models.chat import open_model


def _checked_duration(duration: str | float) -> str | float:
    seconds(duration)
    return duration


Duration = Annotated[str | float, AfterValidator(_checked_duration)]


class Culture(BaseModel, extra="forbid", frozen=True):
    """How a colony's model behaves, and how it keeps up with its knowledge."""

    temperature: float | None = Field(default=None, ge=0, le=2)
    max_tokens: int | None = Field(default=None, ge=1)
    refusal_threshold: float = Field(default=0.5, ge=0, le=1)
    knowledge_refresh: Duration = "1h"


Size = Annotated[str, Field(pattern=r"^\d+(\.\d+)? ?[KMGT]i?B?$")]


def size_in_bytes(size: str) -> int:
    size = size.rstrip("iB")
    return int(float(size[:-1]) * 1024 ** ("KMGT".index(size[-1]) + 1))


class Limits(BaseModel, extra="forbid", frozen=True):
    """What a colony takes on. `cpus`, `memory` and `gpus` bind a colony that runs apart."""

    rate_per_s: float | None = Field(default=None, gt=0)
    concurrency: int = Field(default=512, ge=1)
    queue: int | None = Field(default=None, ge=0)
    cpus: Annotated[float, Field(gt=0)] | list[Annotated[int, Field(ge=0)]] | None = None
    memory: Size | None = None
    gpus: Annotated[int, Field(ge=0)] | list[Annotated[int, Field(ge=0)]] | None = None

    @property
    def memory_bytes(self) -> int | None:
        return None if self.memory is None else size_in_bytes(self.memory)


class AccessPolicy(BaseModel, extra="forbid", frozen=True):
    """Who may read evidence, besides its caller."""

    readers: list[str] = Field(default=[], max_length=100, description="Token names; * is anyone.")
    roles: list[Literal["caller", "approver", "auditor", "admin"]] = ["auditor", "admin"]

    def policy(self) -> Policy:
        return Policy(tuple(self.readers), tuple(self.roles))


class Canary(BaseModel, extra="forbid", frozen=True):
    """A fixed input for one of the colony's own intents."""

    intent: str
    input: dict[str, Any] = {}
    evidence: dict[str, str] = {}


class Drift(BaseModel, extra="forbid", frozen=True):
    """How a colony's outputs are watched.

    A change over HTTP can set these, so none may name an address, a file or a model to fetch.
    """

    action: Literal["freeze", "alert", "ignore"] = "freeze"
    sample_rate: float = Field(default=0.01, ge=1e-6, le=1)
    window: Duration = "7d"
    threshold: float = Field(default=0.15, gt=0, lt=1)
    check_every: Duration = "1h"
    canaries: list[Canary] = Field(default=[], max_length=20)
    canaries_every: Duration = "1d"
    canary_tokens: int = Field(default=200_000, ge=0, le=10_000_000)

    @field_validator("window", "check_every", "canaries_every")
    @classmethod
    def _not_instant(cls, duration: str | float) -> str | float:
        if seconds(duration) < 1:
            raise ValueError("it must be at least 1s")
        return duration


class SandboxOptions(BaseModel, extra="forbid", frozen=True):
    """How an untrusted colony's answers are checked. Only the file can set these."""

    judge: str | None = Field(default=None, description="A chat model; unset is the embedded one.")
    isolation: Literal["bubblewrap", "none"] = "bubblewrap"
    memory: Size = "3GB"
    timeout: Duration = "2m"


class ColonyFile(BaseModel, extra="forbid", frozen=True):
    description: str = ""
    model: str | None = None
    culture: Culture = Culture()
    limits: Limits = Limits()
    drift: Drift = Drift()
    access_policy: AccessPolicy | None = None
    retention: Duration | None = None
    sandbox: bool | SandboxOptions = False


_SECTIONS = ("culture", "limits", "drift")
# Resources are fixed at the start. Canaries are content, and a change can never be erased.
_FILE_ONLY = ("limits.cpus", "limits.memory", "limits.gpus", "drift.canaries")


def parameter_name(name: str) -> str:
    """The dotted name of a parameter that a change can set, given that or its last part."""
    defaults = ColonyFile().model_dump()
    dotted = [f"{part}.{key}" for part in _SECTIONS for key in defaults.get(part, ())]
    known = {each: each for each in ("model", *dotted) if each not in _FILE_ONLY}
    known |= {each.rpartition(".")[2]: each for each in reversed(known)}
    if name not in known:
        hint = nearest(name[:100], known)
        raise ColonyError("invalid_input", f"'{name[:100]}' cannot be changed this way. {hint}")
    return known[name]


def with_overrides(file: ColonyFile, overrides: Mapping[str, Any]) -> ColonyFile:
    """The file with values set by their dotted names, and checked."""
    values = file.model_dump(mode="json", by_alias=True)
    for name, value in overrides.items():
        section, _, key = name.rpartition(".")
        (values[section] if section else values)[key] = value
    changed: ColonyFile = Contract.of(ColonyFile).load(values, "invalid_input", "The change")
    if changed.model:
        open_model(changed.model)
    return changed

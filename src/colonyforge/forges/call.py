"""One call of a forge, and how its steps become records."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.forges.paths import Paths
from colonyforge.forges.run import ORDINARY, RUNS, Run, Usage
from colonyforge.ledger import Entry, Evidence, Kind, Policy, Record, Taken, encode, parse_time

if TYPE_CHECKING:
    from colonyforge.forges.forge import Forge
    from colonyforge.forges.knowledge import Shelf
    from colonyforge.forges.trail import Trail
    from colonyforge.models.chat import Model

NO_EVIDENCE: Mapping[str, Evidence] = {}

Promise = Callable[[Any, str], object]
"""A check of a result, and of what to call it in an error, besides the forge's own."""


@dataclass(frozen=True)
class Setting:
    """What a colony gives to the forges that run in it."""

    colony: str
    config: str
    model: Model
    temperature: float | None = None
    max_tokens: int | None = None
    refusal_threshold: float = 0.5
    policy: Policy | None = None
    shelf: Shelf | None = None
    inspector: Callable[[Trail, Any], Awaitable[None]] | None = None
    """In a sandbox, judges a result before it is recorded as an answer. Raises `Rejected`."""


class Answer(msgspec.Struct, frozen=True):
    """A checked and recorded result."""

    result: Any
    record: Record


class Call:
    """The router fills in who serves the call; the colony and the forge do the rest."""

    # Set by the router.
    forge: Forge[Any]
    setting: Setting
    intent: str
    version: str
    valid_until: int

    evidence: Mapping[str, Evidence] = NO_EVIDENCE
    path = ""
    depth = 0
    parent: Call | None = None
    deadline: float | None = None
    """On time.monotonic()."""
    inside: frozenset[str] = frozenset()
    """The colonies that callers further up already have a place in."""
    policy: Policy | None = None
    promises: Sequence[Promise] = ()
    offered: Mapping[str, Evidence] = NO_EVIDENCE
    """What the caller holds. The call is given the part that its route asks for."""
    handed_over = False
    """The caller gives up authority, and all that it offers goes in a pack."""
    returns_to = ""
    """The colony that authority goes back to with the answer."""
    local = False
    """Its input comes from someone at this machine, and not from a remote caller or a model."""
    branch = ""
    """The branches that lead to it, by an item's number in a map or a task's name in a plan."""
    started = False
    over = False
    """It has ended or been given up on, though a thread or a task that it started may live on."""
    acting = False
    """Its side effect is under way, and runs to its end whoever gives up."""
    unrepeatable = 0
    """How many calls below it have reached something that may not be tried twice."""
    successor: Call | None = None
    """The same request, as the last replica or fallback got it."""
    tips: Sequence[str] = ()
    """After a failure, the steps that the error may tell of."""
    sealed: tuple[Any, Entry] | None = None
    """The checked result and its record, from when that is being written."""
    notes: Mapping[str, Any] = {}
    """Further entries for the answer's payload."""
    adopted: tuple[str, ...] = ()
    """Further parents for the answer."""
    lookups: Sequence[str] = ()
    """Further keys to find the answer by."""
    strays: Sequence[str] = ()
    """For a call from another process, what `effects.find_strays` found there."""
    first_id = ""
    """The record of the call's input, once it has one."""
    _first: Entry | None = None

    def __init__(self, run: Run, params: Any, parents: tuple[str, ...] = ()) -> None:
        self.run = run
        self.params = params
        self.input = msgspec.Raw(encode(params))  # as given, whatever the forge does to `params`
        self.parents = parents

    @cached_property
    def paths(self) -> Paths:
        return Paths(self.path)

    @cached_property
    def held(self) -> dict[str, Evidence]:
        """The call's evidence, and what the forge has gathered since."""
        return dict(self.evidence)

    def hold(self, name: str, record: Record, data: Any) -> None:
        self.held[name] = Evidence(-1, record, "valid", {"data": data})

    def absorb(self, envelope: Mapping[str, Any]) -> None:
        """Take over the cost and the expiry of an answer from outside, where they make sense."""
        with suppress(msgspec.ValidationError):
            self.run.usage.add(msgspec.convert(envelope.get("usage", {}), Usage))
        with suppress(TypeError, ValueError):
            until = max(1, parse_time(envelope.get("valid_until", "")))
            self.valid_until = min(self.valid_until, until)
        theirs = envelope.get("evidence_id")
        if isinstance(theirs, str) and theirs.isalnum() and self.run.ledger.state(theirs):
            self.adopted = (theirs,)  # it shares our ledger, so its recalls can reach us

    def callers(self) -> Iterator[Call]:
        """This call and those above it in this process, nearest first."""
        call: Call | None = self
        while call:
            yield call
            call = call.parent

    def check_wanted(self) -> None:
        """Work that outlives its call takes no step, for a retry or a fallback may take it too."""
        call: Call | None = self
        while call and not call.acting:
            if call.over:
                message = f"The call of '{call.intent}' has ended, so it takes no further step."
                raise ColonyError("cancelled", message)
            call = call.parent

    async def hand_on(self) -> Call:
        """The same request for another colony, out of reach of code that is still running."""
        if not self.depth and (self._first or self.run.ledger.state(self.run.id)):
            await self.begin()  # the run is on record, so the answer must be part of it
        fresh = copy(self)
        for own in ("paths", "held", "over", "tips", "sealed", "successor"):
            fresh.__dict__.pop(own, None)
        return fresh

    def locate(self, *request: Any) -> str:
        """Take the path of the next step that asks for `request`."""
        return self.paths.take(encode(request))

    def record(self, kind: Kind, parents: Sequence[str], **fields: Any) -> Record:
        """A leaf for a step of this call."""
        record = Record(
            kind,
            self.intent,
            self.setting.colony,
            self.run.caller,
            tuple(parents),
            self.valid_until,
            self.run.id if self.first_id or self.depth else "",
            self.setting.config,
            policy=self.policy,
        )
        for name, value in fields.items():
            setattr(record, name, value)
        return record

    async def commit(self, entry: Entry) -> None:
        """Append a step. Fails if what it stands on was withdrawn while it was being made."""
        if state := await self.run.ledger.append(entry, self.run.began):
            raise withdrawn(state, f"Evidence that '{self.intent}' depends on")

    async def begin(self) -> list[str]:
        """Record the input, which the first step waits for. Returns that step's parents."""
        run = self.run
        if not self.first_id:
            if earlier := run.recorded("input", self.path):
                self.first_id = earlier.id
                # Evidence that replaces expired evidence is not behind the old input yet.
                known = earlier.record.parents
                self.parents = tuple(parent for parent in self.parents if parent not in known)
            else:
                self._first = first = self._first or self._input_entry()
                if not self.depth:
                    await run.hold()
                try:
                    await self.commit(first)
                except Taken:  # by the process that this call was first sent to
                    if not run.ledger.state(first.record.id):
                        raise  # which has answered under the key, in one record
                self.first_id, self.parents = first.record.id, ()
        return [self.first_id, *self.parents]

    def _input_entry(self) -> Entry:
        run = self.run
        record = self.record("input", self.parents, run=run.id, version=self.version)
        payload: dict[str, Any] = {
            "data": self.input,
            "step": self.path,
            "evidence": self._evidence_ids(),
        }
        if self.depth:
            return Entry(record, payload)
        record.id = run.id
        payload |= {
            "key": run.claim,
            "background": run.background and ("workers" if run.workers else True),
        } | run.particulars()
        claims = _given(f"run:{run.id}", run.claim)
        return Entry(record, payload, [RUNS] * (not run.mode.rehearsal) + run.lookups(), claims)

    def answer_entry(self, result: Any, parents: Iterable[str]) -> Entry:
        """A call that took no step is this one record, its input included."""
        run = self.run
        record = self.record("answer", (*parents, *self.adopted))
        record.version, record.target_colony = self.version, self.returns_to
        payload = {"data": result, **self.notes}
        if run.upstream and not self.depth:
            payload["upstream"] = run.upstream
        if self.first_id:
            payload["input_id"] = self.first_id
        else:
            payload["input"] = self.input
            if self.evidence:
                payload["evidence"] = self._evidence_ids()
        if self.depth:
            payload["step"] = self.path
            return Entry(record, payload, self.lookups)
        if self.first_id:
            payload["usage"] = run.usage
            return Entry(record, payload, self.lookups, [answer_key(run.id)])
        if run.subject or run.claim or run.origin or run.mode is not ORDINARY:
            return Entry(record, payload | run.particulars(), run.lookups(), _given(run.claim))
        return Entry(record, payload)

    def _evidence_ids(self) -> dict[str, str]:
        return {name: evidence.id for name, evidence in self.evidence.items()}


def answer_key(run_id: str) -> str:
    """The claim of a run's answer: it can have only one."""
    return f"answer:{run_id}"


def withdrawn(state: str, what: str, **details: Any) -> ColonyError:
    """The error for using `what`, which is no longer valid."""
    if state == "cancelled":
        return ColonyError("cancelled", "The run was cancelled. Resume it to go on.")
    if state == "expired":
        message = f"{what} has expired. Record it afresh and send the new id."
        return ColonyError("evidence_stale", message, **details)
    if state == "erased":
        return ColonyError("evidence_erased", f"{what} has been erased.", **details)
    message = f"{what} has been revoked. Call again with its replacement."
    return ColonyError("evidence_revoked", message, **details)


def _given(*keys: str) -> list[str]:
    return [key for key in keys if key]

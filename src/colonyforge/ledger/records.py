"""What the ledger holds: a leaf without content, and a salted payload that can be erased."""

import os
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import sha256
from typing import Any, Literal

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.ledger.proofs.merkle import hash_leaf

SALT_SIZE = 16

State = Literal["valid", "expired", "revoked", "erased"]

Kind = Literal[
    "evidence",  # a fact that a caller or a forge recorded under a name
    "knowledge",  # a version of a knowledge file, or a passage of one
    "input",  # the start of a forge call that takes steps
    "reply",  # a model's reply
    "exchange",  # a request that an adapter sent, and what came back
    "check",  # the judgement on a sandboxed answer
    "effect",  # the intent to act, written before a side effect
    "answer",  # what a forge call returned
    "failure",  # why an attempt at a run ended without an answer
    "join",  # stands for many parents at once
    "config",  # the configuration of a colony
    "change",  # a proposal, approval, edit or freeze that concerns a configuration
    "token",  # an identity
    "pack",  # evidence gathered for another colony
    "handover",  # the one use of a pack
    "request",  # a question to a person
    "decision",  # a person's or reviewer's answer to one, or the settling of a side effect
    "memory",  # a forge's note to its later runs
    "revocation",
    "erasure",
    "cancellation",
    "upload",  # payloads that have gone to the bucket
    "task",  # a step for a worker, or what the worker made of it
]


class Policy(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Who may read a record, besides its caller: by name (`*` is anyone), and by role."""

    readers: tuple[str, ...] = ()
    roles: tuple[Literal["caller", "approver", "auditor", "admin"], ...] = ("auditor", "admin")


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    """A Merkle leaf. It can never be erased, so it holds no content, key, subject or reason."""

    kind: Kind
    name: str = ""  # the intent, or the name that evidence was recorded under
    colony: str = ""
    caller: str = ""
    parents: tuple[str, ...] = ()
    valid_until: int | None = None  # milliseconds since 1970, like `time`
    run: str = ""  # empty for a call that was answered without a step
    config: str = ""
    version: str = ""
    model: str = ""  # the model that really answered
    copy_of: str = ""  # the reply that this one reuses
    target_colony: str = ""
    targets: tuple[str, ...] = ()  # what a change of status applies to
    verdict: str = ""  # of a decision on a request
    policy: Policy | None = None
    id: str = ""
    time: int = 0
    fingerprint: str = ""  # SHA-256(salt || payload), in hex

    def sources(self) -> list[str]:
        """Everything that this record falls with, which is also what it can be found by."""
        sources = list(self.parents)
        if self.run:
            sources.append(f"run:{self.run}")
        if self.config:
            sources.append(f"config:{self.config}")
        if self.model:
            sources.append(f"model:{self.model}")
        if self.copy_of:
            sources.append(f"copy:{self.copy_of}")
        return sources


class Entry:
    """A record that is sealed with its payload and ready to append.

    The payload is a JSON object whose `data` is the value that the record is about. `lookups` are
    extra keys to find the record by, erased with it. `claims` are keys that no earlier record may
    have; they outlive erasure.
    """

    __slots__ = ("claims", "leaf", "leaf_hash", "lookups", "payload", "record", "stored")

    def __init__(
        self, record: Record, payload: Any, lookups: Sequence[str] = (), claims: Sequence[str] = ()
    ) -> None:
        noise = _noise()
        record.time = now()
        record.id = record.id or _uuid7(record.time, noise)
        self.payload = noise[-SALT_SIZE:] + encode(payload)
        record.fingerprint = sha256(self.payload).hexdigest()
        self.record = record
        self.leaf = _encode(record)
        self.leaf_hash = hash_leaf(self.leaf)
        self.lookups = lookups
        self.claims = claims
        self.stored = False


class Evidence(msgspec.Struct, frozen=True):
    """A stored record as it stands now."""

    index: int
    record: Record
    state: State
    payload: dict[str, Any]  # empty once erased
    bucket: str = ""  # where the payload has been uploaded to

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def data(self) -> Any:
        return self.payload.get("data")

    def describe(self) -> dict[str, Any]:
        """The record as users see it."""
        record = self.record
        pointer = f"{self.bucket}/{record.id}" if self.bucket else f"ledger:{self.index}"
        optional = ("run", "version", "config", "model", "copy_of", "targets", "verdict")
        return {
            "evidence_id": record.id,
            "index": self.index,
            "kind": record.kind,
            "intent": record.name,
            "source_colony": record.colony or None,
            "target_colony": record.target_colony or None,
            "caller": record.caller,
            "timestamp": format_time(record.time),
            "valid_until": format_time(record.valid_until) if record.valid_until else None,
            "state": self.state,
            "fingerprint": record.fingerprint,
            "parents": list(record.parents),
            "access_policy": msgspec.to_builtins(record.policy or Policy()),
            "data_pointer": None if self.state == "erased" else pointer,
            **{field: getattr(record, field) for field in optional if getattr(record, field)},
            "data": self.data,
            "details": {key: value for key, value in self.payload.items() if key != "data"},
        }


_encode = msgspec.json.Encoder().encode
decode_leaf = msgspec.json.Decoder(Record).decode


def encode(value: Any) -> bytes:
    """A JSON value as the bytes that are stored."""
    try:
        return _encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise ColonyError("invalid_input", f"The value is not JSON: {error}.") from None


def now() -> int:
    return time.time_ns() // 1_000_000


@lru_cache(maxsize=64)
def format_time(milliseconds: int) -> str:
    """RFC 3339, in UTC."""
    seconds, rest = divmod(milliseconds, 1000)
    return f"{_format_second(seconds)}.{rest:03}Z"


@lru_cache(maxsize=64)
def _format_second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()[:19]


def parse_time(text: str) -> int:
    """A time without an offset is in UTC."""
    moment = datetime.fromisoformat(text)
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def new_id() -> str:
    return _uuid7(now(), _noise())


def _uuid7(milliseconds: int, noise: bytes) -> str:
    """Time-ordered, so that the index on ids only ever grows at its end."""
    random = noise.hex()
    return f"{milliseconds:012x}7{random[:3]}8{random[3:18]}"


# Each call of os.urandom gives up the GIL, so random bytes are fetched in bulk.
_NOISE_SIZE = 9 + SALT_SIZE
_pool: list[bytes] = []
os.register_at_fork(after_in_child=_pool.clear)


def _noise() -> bytes:
    while True:
        try:
            return _pool.pop()
        except IndexError:
            block = os.urandom(_NOISE_SIZE * 512)
            _pool.extend([block[at : at + _NOISE_SIZE] for at in range(0, len(block), _NOISE_SIZE)])

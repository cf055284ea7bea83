"""The format of a receipt, and how one is checked. No I/O.

The tree binds the leaves, and each leaf binds its payload. The seal binds what the tree cannot:
which record the receipt is for, its state when issued, and which payloads were left out and why.
"""

import json
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from hashlib import sha256
from typing import Any, Final, Literal

import msgspec
from msgspec import UNSET, UnsetType

from colonyforge.ledger.proofs import merkle
from colonyforge.ledger.proofs.multiproof import check_many
from colonyforge.ledger.proofs.notes import Checkpoint, Key, Note, from_base64, rejected, to_base64
from colonyforge.ledger.proofs.trust import Trust
from colonyforge.ledger.records import SALT_SIZE, Record, State, decode_leaf, format_time

FORMAT: Final = "colonyforge-receipt/1"
MAX_RECEIPT_BYTES = 256 * 2**20

Withheld = Literal["omitted", "forbidden", "erased"]


class Item(msgspec.Struct, forbid_unknown_fields=True):
    """A record, with either its salt and payload or the reason for leaving them out."""

    index: int
    leaf: str
    salt: str | UnsetType = UNSET
    payload: str | UnsetType = UNSET
    withheld: Withheld | UnsetType = UNSET


class Receipt(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    format: Literal["colonyforge-receipt/1"]
    evidence_id: str
    state: State
    issued: str
    result: Any = UNSET
    checkpoint: str
    seal: str
    proof: list[str]  # of the last record alone, for any RFC 6962 verifier
    hashes: list[str]  # of all the records together
    records: list[Item]  # in the ledger's order

    def sealed_text(self) -> str:
        contents = "".join(f"{item.index} {item.withheld or 'carried'}\n" for item in self.records)
        digest = to_base64(sha256((self.checkpoint + contents).encode()).digest())
        return f"{FORMAT}\n{self.evidence_id}\n{self.state}\n{self.issued}\n{digest}\n"


@dataclass(frozen=True)
class Proved:
    """A receipt that has been checked. It may still be that of a revoked answer: see `state`."""

    receipt: Receipt
    checkpoint: Checkpoint
    key: Key
    records: dict[str, Record]
    payloads: dict[str, str]

    @property
    def state(self) -> State:
        return self.receipt.state

    def describe(self) -> dict[str, Any]:
        receipt, records = self.receipt, self.records.values()
        answer = self.records[receipt.evidence_id]
        own = self._payload(answer.id)
        begun = self._payload(own.get("input_id", ""))
        decisions = [record for record in records if record.kind == "decision"]
        sources = [record for record in records if record.kind in ("evidence", "knowledge")]
        return {
            "evidence_id": answer.id,
            "kind": answer.kind,
            "intent": answer.name,
            "version": answer.version,
            "colony": answer.colony,
            "config": answer.config,
            "caller": answer.caller,
            "timestamp": format_time(answer.time),
            "valid_until": answer.valid_until and format_time(answer.valid_until),
            "models": sorted({record.model for record in records if record.model}),
            "approvers": sorted(
                {each.caller for each in decisions if each.verdict in ("approve", "edit")}
            ),
            "decisions": [
                {"by": record.caller, "data": self._payload(record.id).get("data", "withheld")}
                for record in decisions
            ],
            "evidence": [{"name": record.name, "evidence_id": record.id} for record in sources],
            "input": own.get("input", begun.get("data")),
            "result": own.get("data"),
            "records": len(receipt.records),
            "payloads": dict(Counter(item.withheld or "checked" for item in receipt.records)),
            "state": receipt.state,
            "issued": receipt.issued,
            "ledger_size": self.checkpoint.size,
            "key": str(self.key),
        }

    def _payload(self, evidence_id: str) -> dict[str, Any]:
        return dict(json.loads(self.payloads.get(evidence_id, "{}")))


def check_receipt(text: str, trust: Trust) -> Proved:
    """Check every part of a receipt, or raise a one-line `ColonyError`."""
    try:
        return _check(msgspec.convert(_parse(text), Receipt), trust)
    except (ValueError, ArithmeticError, RecursionError) as error:
        problem = str(error)[:200].rstrip(".")
        raise rejected(f"This is not a well-formed receipt: {problem}. Get a fresh copy.") from None


def _check(receipt: Receipt, trust: Trust) -> Proved:
    checkpoint, key = trust.open_checkpoint(receipt.checkpoint)
    seal = Note.parse(receipt.seal, "The seal")
    seal.signer([key])
    if len(seal.signatures) != 1 or seal.text != receipt.sealed_text():
        raise _altered("Its id, state, time or list of records and payloads is not what was sealed")
    _check_tree(receipt, checkpoint)

    records: dict[str, Record] = {}
    payloads: dict[str, str] = {}
    for item in receipt.records:
        record = decode_leaf(item.leaf)
        if absent := [parent for parent in record.parents if parent not in records]:
            raise _altered(f"Record {item.index} stands on {absent[0]}, which is not in it")
        records[record.id] = record
        if payload := _checked_payload(item, record):
            payloads[record.id] = payload
    if receipt.evidence_id != record.id:
        raise _altered("Its last record is not the one that it names")
    recorded = _parse(payloads[record.id]).get("data") if record.id in payloads else UNSET
    if not _same(receipt.result, recorded):
        raise _altered("Its `result` is not the one that was recorded")
    return Proved(receipt, checkpoint, key, records, payloads)


def _check_tree(receipt: Receipt, checkpoint: Checkpoint) -> None:
    leaves = {item.index: merkle.hash_leaf(item.leaf.encode()) for item in receipt.records}
    size, root = checkpoint.size, checkpoint.root
    if not check_many(leaves, size, _hashes(receipt.hashes), root):
        raise _altered("Its records are not those under the signed checkpoint")
    last = receipt.records[-1].index
    if not merkle.check_inclusion(leaves[last], last, size, _hashes(receipt.proof), root):
        raise _altered("Its `proof` does not lead to the signed checkpoint")


def _checked_payload(item: Item, record: Record) -> str | None:
    if item.withheld and item.salt is UNSET and item.payload is UNSET:
        return None
    if not item.withheld and item.salt and item.payload:
        salt = from_base64(item.salt, f"The salt of record {item.index}", SALT_SIZE)
        if sha256(salt + item.payload.encode()).hexdigest() == record.fingerprint:
            return item.payload
    raise _altered(f"The payload of record {item.index} ({record.id}) was edited, added or removed")


def _hashes(texts: list[str]) -> list[bytes]:
    return [from_base64(text, "A hash of the receipt", merkle.HASH_SIZE) for text in texts]


def _parse(text: str) -> Any:
    """JSON with one reading: no key twice, and no digit rounded away."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(value := dict(pairs)) < len(pairs):
            raise ValueError("a key is repeated")
        return value

    return json.loads(text, object_pairs_hook=without_repeats, parse_float=Decimal)


def _same(ours: Any, theirs: Any) -> bool:
    """Unlike `==`, this tells `true` from 1."""
    pairs = [(ours, theirs)]
    while pairs:
        left, right = pairs.pop()
        if type(left) is not type(right):
            return False
        if isinstance(left, dict) and left.keys() == right.keys():
            pairs += [(value, right[key]) for key, value in left.items()]
        elif isinstance(left, list) and len(left) == len(right):
            pairs += zip(left, right, strict=True)
        elif left != right:
            return False
    return True


def _altered(problem: str) -> Exception:
    return rejected(f"The receipt was altered. {problem}.")

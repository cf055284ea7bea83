"""Gather a record and all that it stands on into a receipt."""

import json
from collections.abc import Callable
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from colonyforge.errors import ColonyError
from colonyforge.ledger.keys import Keys
from colonyforge.ledger.ledger import Ledger
from colonyforge.ledger.proofs import merkle
from colonyforge.ledger.proofs.multiproof import check_many, prove_many
from colonyforge.ledger.proofs.notes import sign_note, to_base64
from colonyforge.ledger.proofs.receipts import FORMAT, MAX_RECEIPT_BYTES, Item, Receipt, Withheld
from colonyforge.ledger.recall import REVOCATIONS
from colonyforge.ledger.records import SALT_SIZE, Record, State, decode_leaf, format_time, now
from colonyforge.ledger.store import Row, Store

_ITEM_OVERHEAD = 1000  # field names, and its share of the proof


class _Found(NamedTuple):
    item: Item
    record: Record


def issue_receipt(
    ledger: Ledger,
    evidence_id: str,
    *,
    may_read: Callable[[Record], bool],
    description_key: Callable[[str], str],
    payloads: bool = True,
) -> dict[str, Any]:
    """The receipt as JSON. `description_key` finds the record of a configuration. This blocks."""
    subject = ledger.get(evidence_id)
    checkpoint, signed, signer = Keys(ledger).sign()
    store, size = ledger.store, checkpoint.size

    def withhold(row: Row, record: Record) -> Withheld | None:
        if row.mark == "erased":
            return "erased"
        return "omitted" if not payloads else None if may_read(record) else "forbidden"

    # Read after signing, so that the state reflects every revocation under the checkpoint.
    with store.transaction(write=False):
        issued = format_time(now())
        found = _gather(store, evidence_id, subject.index, withhold, description_key)
        state = _state(ledger, found)
        items = [each.item for each in found]
        leaves = {item.index: merkle.hash_leaf(item.leaf.encode()) for item in items}
        hashes = prove_many(leaves, size, store.node)
        proof = merkle.prove_inclusion(subject.index, size, store.node)
    own = leaves[subject.index]
    if not (
        check_many(leaves, size, hashes, checkpoint.root)
        and merkle.check_inclusion(own, subject.index, size, proof, checkpoint.root)
    ):
        raise _damaged(f"A record behind {evidence_id}")
    receipt = Receipt(
        format=FORMAT,
        evidence_id=evidence_id,
        state=state,
        issued=issued,
        checkpoint=signed,
        seal="",
        proof=list(map(to_base64, proof)),
        hashes=list(map(to_base64, hashes)),
        records=items,
    )
    if payload := items[-1].payload:
        receipt.result = json.loads(payload).get("data")
    receipt.seal = sign_note(receipt.sealed_text(), signer)
    return dict(msgspec.to_builtins(receipt))


def _gather(
    store: Store,
    evidence_id: str,
    index: int,
    withhold: Callable[[Row, Record], Withheld | None],
    description_key: Callable[[str], str],
) -> list[_Found]:
    """The record, its ancestors and their configurations, in order. Each is read once."""
    found: dict[str, _Found] = {}
    configs = {""}
    waiting, room = [evidence_id], MAX_RECEIPT_BYTES
    while waiting:
        if (wanted := waiting.pop()) in found:
            continue
        item, record = found[wanted] = _read(store, wanted, withhold)
        # The record's own payload is there twice, the second time as `result`.
        room -= (len(json.dumps([item.leaf, item.payload or ""])) + _ITEM_OVERHEAD) * (
            2 if wanted == evidence_id else 1
        )
        if room < 0:
            message = (
                f"The receipt would be over {MAX_RECEIPT_BYTES >> 20} MB. Ask for it without "
                "payloads, or for the receipt of an earlier step."
            )
            raise ColonyError("too_large", message)
        waiting += record.parents
        if record.config not in configs:
            configs.add(record.config)
            waiting += [
                row.id for row in store.last_linked(description_key(record.config), index, 1)
            ]
    return sorted(found.values(), key=lambda each: each.item.index)


def _read(
    store: Store, evidence_id: str, withhold: Callable[[Row, Record], Withheld | None]
) -> _Found:
    try:
        if (row := store.row(evidence_id)) and (record := decode_leaf(row.leaf)).id == evidence_id:
            leaf = row.leaf.decode()
            if reason := withhold(row, record):
                return _Found(Item(row.seq, leaf, withheld=reason), record)
            if sha256(stored := row.payload).hexdigest() == record.fingerprint:
                salt, payload = stored[:SALT_SIZE], stored[SALT_SIZE:]
                return _Found(Item(row.seq, leaf, to_base64(salt), payload.decode()), record)
    except ValueError:
        pass
    raise _damaged(f"Evidence {evidence_id}")


def _state(ledger: Ledger, found: list[_Found]) -> State:
    """An erasure replaces the mark of a revocation, and must not hide it."""
    state = ledger.state(found[-1].record.id) or "erased"
    if state != "erased":
        return state
    first: dict[str, int] = {}
    for item, record in reversed(found):
        if record.kind != "config":  # no ancestor: work after its revocation is spared
            first |= dict.fromkeys([record.id, *record.sources()], item.index)
    for row in ledger.store.linked(REVOCATIONS, found[0].item.index):
        if any(first.get(target, row.seq) < row.seq for target in decode_leaf(row.leaf).targets):
            return "revoked"
    return state


def _damaged(what: str) -> ColonyError:
    message = f"{what} has been altered or removed. Run `colony ledger verify`."
    return ColonyError("ledger_unavailable", message)

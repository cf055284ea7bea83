"""Hand-over of authority: a pack of evidence that one colony may open, once and for a while."""

from collections.abc import Mapping

from colonyforge.errors import ColonyError
from colonyforge.forges.call import Call, withdrawn
from colonyforge.ledger import Entry, Evidence, Ledger, Record, Taken, format_time, now
from colonyforge.ledger.proofs.merkle import Frontier
from colonyforge.router.access import narrowed

OPEN_SECONDS = 300


async def make_pack(
    ledger: Ledger,
    record: Record,
    members: Mapping[str, Evidence],
    open_seconds: float = OPEN_SECONDS,
) -> Evidence:
    """Record a pack. `record` says who hands it to whom; `members` are by the names to use.

    The right to open it runs out on its own, so that what was decided from it does not.
    """
    tree = Frontier()
    for item in members.values():
        row = ledger.store.row(item.id)
        assert row
        tree.append(row.hashes[:32])
    ids = {name: item.id for name, item in members.items()}
    lives = [item.record.valid_until for item in members.values()]
    record.name = "pack"
    record.parents = tuple(dict.fromkeys([*record.parents, *ids.values()]))
    record.valid_until = min(filter(None, [record.valid_until, *lives]), default=None)
    record.policy = narrowed(record.policy, members)
    data = {
        "evidence": ids,
        "merkle_root": tree.root().hex(),
        "open_until": format_time(now() + round(open_seconds * 1000)),
    }
    if state := await ledger.append(Entry(record, {"data": data})):
        raise withdrawn(state, "Evidence in the pack")
    return Evidence(-1, record, "valid", {"data": data})


async def open_pack(
    ledger: Ledger, pack: Evidence, receiver: str, *, caller: str, key: str = ""
) -> tuple[str, dict[str, Evidence]]:
    """Use up the right. Returns the hand-over's id and the members.

    A retry under the same idempotency `key` is the same use.
    """
    sender = pack.record
    if sender.target_colony != receiver:
        message = f"This pack is for colony '{sender.target_colony}', not for '{receiver}'."
        raise ColonyError("forbidden", message)
    if pack.state != "valid":
        raise withdrawn(pack.state, "The pack")
    members = {name: ledger.get(found) for name, found in pack.data["evidence"].items()}
    claim = f"opened:{pack.id}"
    if key and (used := ledger.latest(claim)) and used.payload.get("key") == key:
        return used.id, members
    if pack.data["open_until"] <= format_time(now()):
        raise ColonyError("evidence_stale", "The time to open this pack is over. Pack it again.")
    record = Record("handover", "pack", sender.colony, caller, (pack.id,), sender.valid_until)
    record.run, record.target_colony, record.policy = sender.run, receiver, sender.policy
    data = {"from": sender.colony or sender.caller, "to": receiver, **pack.data}
    try:
        state = await ledger.append(Entry(record, {"data": data, "key": key}, claims=[claim]))
    except Taken:
        raise ColonyError("forbidden", "This pack has been opened. Pack it again.") from None
    if state:
        raise withdrawn(state, "The pack")
    return record.id, members


async def escalate(call: Call, receiver: str) -> None:
    """Give a nested call what its caller offers, by way of a pack."""
    assert call.parent
    ledger = call.run.ledger
    record = call.parent.record("pack", call.parents, target_colony=receiver)
    pack = await make_pack(ledger, record, call.offered)
    handover_id, call.evidence = await open_pack(ledger, pack, receiver, caller=call.run.caller)
    call.parents, call.returns_to = (handover_id,), record.colony


async def unpack(call: Call, receiver: str) -> None:
    """Replace each pack among a request's evidence with what is in it."""
    run, evidence = call.run, dict(call.evidence)
    for name, item in call.evidence.items():
        if item.record.kind == "pack":
            del evidence[name]
            handover_id, members = await open_pack(
                run.ledger, item, receiver, caller=run.caller, key=run.claim
            )
            evidence |= members
            call.parents = (*call.parents, handover_id)
    call.evidence = evidence

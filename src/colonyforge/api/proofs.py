"""Checkpoints, proofs and receipts."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from colonyforge.api.operations import ANYONE, Id, Session, operation
from colonyforge.colonies.colony import description_key
from colonyforge.errors import ColonyError
from colonyforge.ledger import Ledger
from colonyforge.ledger.issuing import issue_receipt
from colonyforge.ledger.keys import Keys
from colonyforge.ledger.proofs import merkle
from colonyforge.ledger.proofs.notes import to_base64

TreeSize = Annotated[int, Field(ge=0, description="The size of a checkpoint; 0 for the latest.")]


@operation("GET", "/v1/ledger/keys", ANYONE)
async def get_keys(session: Session) -> dict[str, Any]:
    """The verifier key, and the signed rotations that lead to it from each earlier key."""
    keys = Keys(session.ledger)
    return await asyncio.to_thread(
        lambda: {"origin": keys.origin, "key": str(keys.current()), "rotations": keys.rotations()}
    )


@operation("GET", "/v1/ledger/checkpoint", ANYONE)
async def get_checkpoint(session: Session) -> dict[str, Any]:
    """Sign the ledger as it stands. Keep the checkpoint elsewhere to detect a later rewrite."""
    checkpoint, signed, _ = await asyncio.to_thread(Keys(session.ledger).sign)
    return {"checkpoint": signed, "size": checkpoint.size, "root": to_base64(checkpoint.root)}


@operation("GET", "/v1/ledger/consistency", ANYONE)
async def get_consistency_proof(
    session: Session, old_size: Annotated[int, Field(ge=1)], size: TreeSize = 0
) -> dict[str, Any]:
    """Prove that the ledger only grew after a checkpoint of `old_size` records."""
    proof = await _prove(session.ledger, merkle.prove_consistency, old_size, old_size, size)
    return {"old_size": old_size, **proof}


@operation("GET", "/v1/evidence/{id}/proof", ANYONE)
async def get_inclusion_proof(session: Session, id: Id, size: TreeSize = 0) -> dict[str, Any]:
    """Prove that a record is under a checkpoint."""
    ledger = session.ledger
    index = session.identity.read(ledger, id).index
    [row] = ledger.store.rows(index, 1)
    proof = await _prove(ledger, merkle.prove_inclusion, index, index + 1, size)
    return {"index": index, "leaf": row.leaf.decode(), **proof}


@operation("GET", "/v1/evidence/{id}/receipt", ANYONE)
async def get_receipt(session: Session, id: Id, payloads: bool = True) -> dict[str, Any]:
    """One file that binds a record to all that it came from, for `colony verify` to check."""
    session.identity.read(session.ledger, id)
    return await asyncio.to_thread(
        issue_receipt,
        session.ledger,
        id,
        may_read=session.identity.may_read,
        description_key=description_key,
        payloads=payloads,
    )


async def _prove(
    ledger: Ledger,
    prove: Callable[[int, int, merkle.Nodes], list[bytes]],
    about: int,
    least: int,
    size: int,
) -> dict[str, Any]:
    """Whoever names a size holds that checkpoint already. Others are sent a new one."""
    signed = None
    if not size:
        checkpoint, signed, _ = await asyncio.to_thread(Keys(ledger).sign)
        size = checkpoint.size
    held = ledger.store.size()
    if not least <= size <= held:
        message = (
            f"This proof needs a tree of at least {least:,} records, the one asked for has "
            f"{size:,}, and the ledger holds {held:,}. Take sizes from its checkpoints."
        )
        raise ColonyError("invalid_input", message)
    proof = [to_base64(part) for part in prove(about, size, ledger.store.node)]
    return {"size": size, "proof": proof, "checkpoint": signed}

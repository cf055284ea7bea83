"""One inclusion proof for many leaves, which holds each hash once. No I/O.

The proof is the hash of every largest subtree that has none of the leaves in it, left to right.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence

from colonyforge.ledger.proofs import merkle

Leaves = Mapping[int, bytes]
"""Leaf hashes by index."""


def prove_many(leaves: Leaves, size: int, nodes: merkle.Nodes) -> list[bytes]:
    proof = []

    def read(start: int, end: int) -> bytes:
        proof.append(
            merkle.root(end - start, lambda level, at: nodes(level, (start >> level) + at))
        )
        return proof[-1]

    _root(leaves, size, read)
    return proof


def check_many(leaves: Leaves, size: int, proof: Sequence[bytes], tree_root: bytes) -> bool:
    if not leaves or min(leaves) < 0 or max(leaves) >= size:
        return False
    if any(len(part) != merkle.HASH_SIZE for part in proof):
        return False
    rest = iter(proof)
    try:
        root = _root(leaves, size, lambda start, end: next(rest))
    except StopIteration:
        return False
    return root == tree_root and next(rest, None) is None


def _root(leaves: Leaves, size: int, other: Callable[[int, int], bytes]) -> bytes:
    indexes = sorted(leaves)

    def subtree(start: int, end: int) -> bytes:
        if bisect_left(indexes, start) == bisect_left(indexes, end):
            return other(start, end)
        if end - start == 1:
            return leaves[start]
        middle = start + (1 << (end - start - 1).bit_length() - 1)
        return merkle.hash_children(subtree(start, middle), subtree(middle, end))

    return subtree(0, size)

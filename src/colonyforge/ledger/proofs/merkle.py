"""The Merkle tree of RFC 6962, with no I/O.

A node is named by its level and its index on that level; level 0 holds the leaves. Appending leaf
`n` completes the leaf itself and every subtree that ends with it. A store keeps those hashes beside
record `n`, two on average, and can then answer for any root or proof with O(log n) reads.
"""

from collections.abc import Callable, Sequence
from hashlib import sha256

HASH_SIZE = 32
EMPTY_ROOT = sha256().digest()

Nodes = Callable[[int, int], bytes]
"""Reads the hash of a complete subtree, given its level and index."""


def hash_leaf(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def hash_children(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """The right edge of a tree: all that is needed to append to it."""

    def __init__(self, size: int = 0, peaks: Sequence[bytes] = ()) -> None:
        self.size = size
        self._peaks = list(peaks)

    def append(self, leaf_hash: bytes) -> bytes:
        """Add a leaf. Returns the hashes that it completes, lowest first, joined."""
        completed = node = leaf_hash
        carry = self.size
        while carry & 1:
            node = hash_children(self._peaks.pop(), node)
            completed += node
            carry >>= 1
        self._peaks.append(node)
        self.size += 1
        return completed

    def root(self) -> bytes:
        return _join(self._peaks)


def root(size: int, nodes: Nodes) -> bytes:
    """The root of the first `size` leaves."""
    return _range_hash(0, size, nodes)


def prove_inclusion(index: int, size: int, nodes: Nodes) -> list[bytes]:
    """The path from leaf `index` to the root of the first `size` leaves."""
    return [_range_hash(*sibling, nodes) for sibling in _siblings(index, size)]


def check_inclusion(
    leaf_hash: bytes, index: int, size: int, proof: Sequence[bytes], tree_root: bytes
) -> bool:
    if not 0 <= index < size or not _are_hashes(leaf_hash, *proof):
        return False
    siblings = _siblings(index, size)
    if len(siblings) != len(proof):
        return False
    node = leaf_hash
    for (start, _), other in zip(siblings, proof, strict=True):
        node = hash_children(other, node) if start < index else hash_children(node, other)
    return node == tree_root


def prove_consistency(old_size: int, new_size: int, nodes: Nodes) -> list[bytes]:
    """Proof that the tree of `old_size` leaves is a prefix of the tree of `new_size`."""
    if old_size in (0, new_size):
        return []
    (start, end), siblings = _consistency_path(old_size, new_size)
    ranges = [(start, end), *siblings] if start else siblings
    return [_range_hash(*part, nodes) for part in ranges]


def check_consistency(
    old_size: int, new_size: int, proof: Sequence[bytes], old_root: bytes, new_root: bytes
) -> bool:
    """An empty old tree is refused: it is a prefix of anything, so nothing would be proved."""
    if not 0 < old_size <= new_size or not _are_hashes(*proof):
        return False
    if old_size == new_size:
        return not proof and old_root == new_root
    (start, _), siblings = _consistency_path(old_size, new_size)
    # When the old tree is one complete subtree, the proof leaves out its root.
    path = list(proof) if start else [old_root, *proof]
    if len(path) != len(siblings) + 1:
        return False
    old = new = path[0]
    for (sibling_start, _), other in zip(siblings, path[1:], strict=True):
        if sibling_start < old_size:
            old, new = hash_children(other, old), hash_children(other, new)
        else:
            new = hash_children(new, other)
    return old == old_root and new == new_root


def _siblings(index: int, size: int) -> list[tuple[int, int]]:
    """The ranges of leaves beside the path from leaf `index` to the root, lowest first."""
    siblings = []
    start, end = 0, size
    while end - start > 1:
        middle = start + (1 << (end - start - 1).bit_length() - 1)
        if index < middle:
            siblings.append((middle, end))
            end = middle
        else:
            siblings.append((start, middle))
            start = middle
    return siblings[::-1]


def _consistency_path(
    old_size: int, new_size: int
) -> tuple[tuple[int, int], list[tuple[int, int]]]:
    """The last complete subtree of the old tree, and its siblings in the new one."""
    width = old_size & -old_size
    above = _siblings(old_size - 1, new_size)[width.bit_length() - 1 :]
    return (old_size - width, old_size), above


def _peaks(start: int, end: int, nodes: Nodes) -> list[bytes]:
    peaks = []
    while start < end:
        level = (end - start).bit_length() - 1
        peaks.append(nodes(level, start >> level))
        start += 1 << level
    return peaks


def _range_hash(start: int, end: int, nodes: Nodes) -> bytes:
    return _join(_peaks(start, end, nodes))


def _join(peaks: Sequence[bytes]) -> bytes:
    if not peaks:
        return EMPTY_ROOT
    node = peaks[-1]
    for peak in reversed(peaks[:-1]):
        node = hash_children(peak, node)
    return node


def _are_hashes(*hashes: bytes) -> bool:
    return all(len(digest) == HASH_SIZE for digest in hashes)

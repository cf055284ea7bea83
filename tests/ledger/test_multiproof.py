from hypothesis import given, settings
from hypothesis import strategies as st

from colonyforge.ledger.proofs import merkle
from colonyforge.ledger.proofs.multiproof import check_many, prove_many

FRONTIER = merkle.Frontier()
STORED = [FRONTIER.append(merkle.hash_leaf(b"%d" % number)) for number in range(200)]


def nodes(level, index):
    return STORED[((index + 1) << level) - 1][level * 32 :][:32]


@settings(deadline=None, derandomize=True, database=None)
@given(st.data(), st.integers(1, len(STORED)), st.integers(0, 255))
def test_a_shared_proof_checks_and_no_single_corruption_of_it_does(data, size, bit):
    def flip(digest):
        return (int.from_bytes(digest) ^ 1 << bit).to_bytes(32)

    indexes = data.draw(st.sets(st.integers(0, size - 1), min_size=1, max_size=12))
    leaves, root = {index: nodes(0, index) for index in indexes}, merkle.root(size, nodes)
    proof = prove_many(leaves, size, nodes)
    assert check_many(leaves, size, proof, root)
    assert not check_many(leaves, size, proof, flip(root))
    assert not check_many(leaves | {size: root}, size, proof, root)
    for at in range(len(proof) + 1):
        assert not check_many(leaves, size, [*proof[:at], root, *proof[at:]], root)
    for at, part in enumerate(proof):
        assert not check_many(leaves, size, [*proof[:at], flip(part), *proof[at + 1 :]], root)
        assert not check_many(leaves, size, proof[:at] + proof[at + 1 :], root)
    for index, leaf in leaves.items():
        others = {other: leaves[other] for other in indexes - {index}}
        assert not check_many(others, size, proof, root)
        assert not check_many(others | {index: flip(leaf)}, size, proof, root)
        assert not check_many(others | {index + 1: leaf}, size, proof, root)

import json
from base64 import b64decode

import pytest

from colonyforge.ledger.proofs import merkle


def tree(leaves):
    frontier = merkle.Frontier()
    stored = [frontier.append(merkle.hash_leaf(leaf)) for leaf in leaves]
    return lambda level, index: stored[((index + 1) << level) - 1][level * 32 :][:32]


def cases(data, name):
    for line in (data / "spec/merkle" / name).read_text().splitlines():
        case = json.loads(line)
        yield case, [b64decode(part) for part in case["proof"] or []]


def test_roots_match_the_published_vectors(data):
    vectors = json.loads((data / "spec/merkle/roots.json").read_text())
    nodes = tree(map(bytes.fromhex, vectors["leaves_hex"]))
    assert [merkle.root(size, nodes).hex() for size in range(9)] == vectors["root_hex_by_tree_size"]


def test_inclusion_agrees_with_the_published_vectors(data):
    for case, proof in cases(data, "inclusion.jsonl"):
        leaf, root = b64decode(case["leafHash"]), b64decode(case["root"])
        accepted = merkle.check_inclusion(leaf, case["leafIdx"], case["treeSize"], proof, root)
        assert accepted != case["wantErr"], case["file"]


def test_consistency_agrees_with_the_published_vectors(data):
    for case, proof in cases(data, "consistency.jsonl"):
        roots = b64decode(case["root1"]), b64decode(case["root2"])
        accepted = merkle.check_consistency(case["size1"], case["size2"], proof, *roots)
        assert accepted != case["wantErr"], case["file"]


def corruptions(proof):
    for at, part in enumerate(proof):
        yield [*proof[:at], bytes([part[0] ^ 1]) + part[1:], *proof[at + 1 :]]
        yield proof[:at] + proof[at + 1 :]
    yield [*proof, bytes(32)]


@pytest.mark.parametrize("size", range(1, 35))
def test_every_proof_checks_and_no_corruption_of_it_does(size):
    nodes = tree(bytes([n]) for n in range(size))
    root = merkle.root(size, nodes)
    for index in range(size):
        proof, leaf = merkle.prove_inclusion(index, size, nodes), nodes(0, index)
        assert merkle.check_inclusion(leaf, index, size, proof, root)
        assert not any(
            merkle.check_inclusion(leaf, index, size, p, root) for p in corruptions(proof)
        )

        old, old_root = index + 1, merkle.root(index + 1, nodes)
        proof = merkle.prove_consistency(old, size, nodes)
        assert merkle.check_consistency(old, size, proof, old_root, root)
        for corrupt in corruptions(proof):
            assert not merkle.check_consistency(old, size, corrupt, old_root, root)

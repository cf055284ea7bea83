"""Making and checking proofs, with no I/O: the Merkle tree, signed notes, trust and receipts."""

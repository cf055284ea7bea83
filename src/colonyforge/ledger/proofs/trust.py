"""Which keys a verifier believes, and how far. No I/O."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from colonyforge.ledger.proofs.notes import SIZE_PATTERN, Checkpoint, Key, Note, rejected

_FORMAT = "colonyforge-rotation/1"
_ROTATION = re.compile(rf"{_FORMAT}\n(.+)\n(.+)\n{SIZE_PATTERN}\n")


@dataclass(frozen=True)
class Rotation:
    """`old` signs no tree of more than `size` records, and `new` takes over. Both sign this."""

    old: Key
    new: Key
    size: int

    @classmethod
    def open(cls, signed: str) -> Rotation:
        note = Note.parse(signed, "A rotation")
        if not (match := _ROTATION.fullmatch(note.text)):
            raise rejected("That note is not a rotation. `colony ledger keys` prints them.")
        rotation = cls(Key.parse(match[1]), Key.parse(match[2]), int(match[3]))
        note.signer([rotation.old])
        note.signer([rotation.new])
        return rotation

    def __str__(self) -> str:
        return f"{_FORMAT}\n{self.old}\n{self.new}\n{self.size}\n"


class Trust:
    """`keys`, and the keys that they handed over to. Trust never flows back to an earlier key.

    Whoever holds a copy of a retired key can sign a rotation to a key of their own. So rotations
    are the verifier's to supply, like keys, and are never taken from what is being checked.
    """

    def __init__(self, keys: Iterable[Key], rotations: Iterable[str] = ()) -> None:
        self.keys = list(keys)
        self._retired: dict[Key, Rotation] = {}
        for rotation in map(Rotation.open, rotations):
            if self._retired.setdefault(rotation.old, rotation) != rotation:
                raise rejected(
                    f"The key {rotation.old} handed over twice, so it has leaked. Get the current "
                    "key from the ledger's owner."
                )
        for key in self.keys:  # grows as it goes
            if (handed := self._retired.get(key)) and handed.new not in self.keys:
                self.keys.append(handed.new)

    def open_checkpoint(self, signed: str, what: str = "The checkpoint") -> tuple[Checkpoint, Key]:
        note = Note.parse(signed, what)
        key = note.signer(self.keys)
        checkpoint = Checkpoint.parse(note)
        if checkpoint.origin != key.name:
            raise rejected(f"{what} is of another ledger than the key that signed it.")
        if (rotation := self._retired.get(key)) and checkpoint.size > rotation.size:
            raise rejected(
                f"{what} covers {checkpoint.size:,} records, but its key was retired at "
                f"{rotation.size:,}. Someone still holds that key: tell the ledger's owner."
            )
        return checkpoint, key

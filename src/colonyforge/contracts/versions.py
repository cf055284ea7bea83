"""Versions of a contract: `vN` or MAJOR.MINOR.PATCH, and nothing else."""

import re
from dataclasses import dataclass, field
from pathlib import PurePath

_NUMBER = r"(0|[1-9][0-9]{0,8})"
PATTERN = rf"^(?:v{_NUMBER}|{_NUMBER}\.{_NUMBER}\.{_NUMBER})$"
HINT = "Write it as vN or MAJOR.MINOR.PATCH, such as v2 or 2.1.0."


@dataclass(frozen=True, order=True)
class Version:
    """`v2` equals `2.0.0`. Each keeps the spelling it was given."""

    numbers: tuple[int, int, int]
    text: str = field(compare=False)

    def __str__(self) -> str:
        return self.text

    @property
    def major(self) -> int:
        return self.numbers[0]

    @classmethod
    def parse(cls, text: str) -> Version | None:
        if not (found := re.fullmatch(PATTERN, text)):
            return None
        short, major, minor, patch = (int(part or 0) for part in found.groups())
        return cls((short or major, minor, patch), text)

    @classmethod
    def of_file(cls, name: str) -> Version | None:
        """The version that ends a name such as `fraud_v2.json` or `fraud_2.1.0.json`."""
        last = re.split(r"[_-]", PurePath(name).stem)[-1]
        return cls.parse(last) or cls.parse(last.removeprefix("v"))


FIRST = Version((1, 0, 0), "v1")

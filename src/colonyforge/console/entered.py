"""What is in a form, as a browser sends it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Upload(NamedTuple):
    name: str
    content: bytes


@dataclass
class Entered:
    """What is in a form, by the names of its fields."""

    texts: dict[str, list[str]] = field(default_factory=dict)
    uploads: dict[str, list[Upload]] = field(default_factory=dict)

    def all(self, name: str) -> list[str]:
        return self.texts.get(name, [])

    def text(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def within(self, name: str) -> dict[str, list[Any]]:
        """What is filled in under a field and its parts."""
        everything: list[tuple[str, list[Any]]] = [*self.texts.items(), *self.uploads.items()]
        return {
            key: values
            for key, values in everything
            if any(values) and f"{key}.".startswith(f"{name}.")
        }

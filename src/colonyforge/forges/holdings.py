"""`ctx.evidence`: the evidence that a forge holds, by name."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from pydantic_core import to_jsonable_python

from colonyforge.errors import ColonyError, nearest
from colonyforge.ledger import Evidence


class Holdings(Mapping[str, Any]):
    """What the call brought, what the forge has recorded, and the answers of what it has called."""

    def __init__(self, held: Mapping[str, Evidence]) -> None:
        self._held = held

    def __getitem__(self, name: str) -> Any:
        return deepcopy(self._held[name].data)

    def __iter__(self) -> Iterator[str]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)

    def id(self, name: str) -> str:
        """The evidence id of what is held under `name`."""
        return self.select([name])[name].id

    def select(self, names: list[str]) -> dict[str, Evidence]:
        if missing := [name for name in names if name not in self._held]:
            hint = nearest(missing[0], self._held)
            message = f"The forge holds no evidence '{missing[0]}'. {hint}"
            raise ColonyError("evidence_missing", message, missing=missing)
        return {name: self._held[name] for name in names}


def plain(value: Any) -> Any:
    """A copy of a Python value as JSON: models, dataclasses, dates and enums included."""
    try:
        return to_jsonable_python(value)
    except (ValueError, TypeError) as error:
        raise ColonyError("invalid_input", f"The input is not JSON: {error}.") from None

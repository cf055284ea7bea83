"""What `clean` returns, and how a terminal shows it."""

from typing import Any, Literal

from pydantic import BaseModel, Field

Kind = Literal[
    "spaces",
    "formula",
    "missing",
    "number",
    "date",
    "choice",
    "type",
    "spelling",
    "dependency",
    "shifted",
    "model",
]

_SHOWN_RULES = 30


class Rule(BaseModel):
    """A repair, as data. It has either `settings` for a kind of cell or a list of `cases`."""

    kind: Kind
    column: str
    evidence: str = Field(description="Why the rule holds.")
    settings: dict[str, Any] = {}
    given: str | None = Field(default=None, description="The column that a case also depends on.")
    cases: list[tuple[str, str, str]] = Field(
        default=[], description="The value in `given`, the value found and the value written."
    )
    cells: int = Field(default=0, description="How many cells it changed.")


class Cleaned(BaseModel):
    kept: int = Field(description="Rows written as they were.")
    repaired: int = Field(description="Rows written with a change.")
    rejected: int = Field(description="Rows set aside.")
    read: int = Field(description="Rows below the header: kept + repaired + rejected.")
    doubts: int = Field(description="Cells that look wrong, but were left as they were.")
    rules: list[Rule] = Field(description="The rules that changed something.")
    notes: list[str]
    files: dict[str, str] = Field(
        default={}, description="With `out`: the paths of `table`, `changes`, `rejected`, `doubts`."
    )
    contents: dict[str, str] = Field(default={}, description="Without `out`: those four, as CSV.")

    def render(self, params: dict[str, Any]) -> str:
        """The counts, the rules that did most, and the files or their contents."""
        lines = [
            f"Read {self.read:,} rows: {self.kept:,} kept, {self.repaired:,} repaired, "
            f"{self.rejected:,} rejected. Doubtful cells left as they were: {self.doubts:,}."
        ]
        busiest = sorted(self.rules, key=lambda rule: -rule.cells)
        lines += [
            f"{rule.cells:>9,}  {rule.column!r}: {rule.evidence}" for rule in busiest[:_SHOWN_RULES]
        ]
        if len(busiest) > _SHOWN_RULES:
            lines.append(f"{len(busiest) - _SHOWN_RULES} more rules are shown by --json.")
        lines += self.notes
        lines += [f"{part.title()}: {path}" for part, path in self.files.items()]
        for part, text in self.contents.items():
            if part == "table" or text.count("\n") > 1:
                lines += ["", f"{part.title()}:", text.removesuffix("\n")]
        return "\n".join(lines)

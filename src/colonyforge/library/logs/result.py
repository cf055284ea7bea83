"""What `logs` answers, and how it is printed."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

Severity = Literal["low", "medium", "high", "critical"]
Opinion = Literal["routine", "unclear", "hostile"]

MAX_FINDINGS = 50
MAX_TEMPLATES = 2000
MAX_ENTITIES = 30
LINES_PER_STEP = 50
_PRINTED_FINDINGS = 10
_PRINTED_TEMPLATES = 8
_PLAINLY = {
    "probing": " (looking for a way in)",
    "privileged access": " (acting as an administrator)",
    "privilege change": " (gaining or giving more rights)",
    "persistence": " (a new account, key or job: a way back in)",
}


class Template(BaseModel):
    template: str
    count: int


class Step(BaseModel):
    """Lines of one stage. `time`, `file`, `line` and `text` are those of the first."""

    stage: str
    count: int
    time: str
    until: str
    file: str
    line: int = Field(description="Counted within its file.")
    text: str


class Finding(BaseModel):
    title: str
    severity: Severity
    entities: list[str] = Field(description=f"Addresses, users and hosts: up to {MAX_ENTITIES}.")
    lines: list[int] = Field(
        description=f"Counted through the files in order: up to {LINES_PER_STEP} for each step."
    )
    timeline: list[Step]
    opinion: Opinion | None = Field(
        default=None, description="The model's view of its last pattern."
    )
    pattern: str = Field(default="", description="The template and cue of its last event.")

    @property
    def gravity(self) -> int:
        return get_args(Severity).index(self.severity)

    def render(self) -> str:
        view = f" (model: {self.opinion})" if self.opinion else ""
        rows = [f"[{self.severity}] {self.title}{view}"]
        for step in self.timeline:
            more = f" and {step.count - 1:,} more" if step.count > 1 else ""
            stage = step.stage + _PLAINLY.get(step.stage, "")
            rows.append(f"  {_legible(step.time)}  {stage}  {step.file}:{step.line}{more}")
            rows.append(f"      {step.text}")
        return "\n".join(rows)


class FileRead(BaseModel):
    name: str
    lines: int
    sha256: str = Field(description="Of its text, as UTF-8 with LF line ends.")


class Report(BaseModel):
    lines: int = Field(description="read + failed + excluded.")
    read: int
    failed: int = Field(description="Overlong or undecodable lines. What was legible was searched.")
    excluded: int = Field(description="Blank lines.")
    files: list[FileRead]
    templates: list[Template] = Field(
        description=f"Commonest first. Past {MAX_TEMPLATES}, the rest are counted under <*>."
    )
    findings: list[Finding] = Field(description=f"Gravest first: up to {MAX_FINDINGS}.")
    findings_omitted: int = 0
    notes: list[str] = Field(default=[], description="What may have hidden an attack.")
    model_error: str | None = Field(default=None, description="Why there are no opinions.")

    def render(self, params: Mapping[str, Any]) -> str:
        parts = [finding.render() for finding in self.findings[:_PRINTED_FINDINGS]]
        if more := len(self.findings[_PRINTED_FINDINGS:]) + self.findings_omitted:
            parts.append(f"Lesser findings not shown: {more:,}. --json lists up to {MAX_FINDINGS}.")
        parts = parts or ["No findings."]
        parts += [f"Note: {note}" for note in self.notes]
        if self.model_error:
            parts.append(f"The model gave no opinions, which hides no finding: {self.model_error}")
        common = self.templates[:_PRINTED_TEMPLATES]
        rows = [f"{one.count:>11,}  {one.template[:140]}" for one in common]
        account = (
            f"Lines: {self.lines:,} ({self.read:,} read, {self.failed:,} damaged or too long, "
            f"{self.excluded:,} blank) · kinds of line: {len(self.templates):,}"
        )
        table = "\n".join(["Commonest kinds of line (<*> is a part that varies):", *rows])
        return "\n\n".join([*parts, table, account])


def _legible(stamp: str) -> str:
    if not stamp.isdigit():
        return stamp
    return f"{datetime.fromtimestamp(int(stamp[:10]), UTC):%Y-%m-%d %H:%M:%S} UTC"

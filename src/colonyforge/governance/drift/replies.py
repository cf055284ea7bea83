"""Reading canaries' runs back from the ledger, which holds the only copy of their outputs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from colonyforge.governance.drift.journal import usable
from colonyforge.governance.drift.looks import Outputs
from colonyforge.governance.drift.traffic import is_reply_in, text_of
from colonyforge.ledger import Evidence, Ledger

RunIds = dict[str, list[str]]
"""The runs of each canary, by the id of the record that holds its input."""


class _Heard(NamedTuple):
    """One run of a canary."""

    text: str | None
    """What the colony's model said. An answer would not do: code may add times and ids."""
    config: str
    questions: set[str]
    others: set[str]
    """The configurations of the other colonies that took part."""


def pair(ledger: Ledger, colony: str, baseline: RunIds, runs: RunIds) -> tuple[Outputs, Outputs]:
    """The outputs then and now, of the canaries for which that is a fair comparison."""
    before, after = {}, {}
    for name, ids in runs.items():
        then, lately = (list(_heard(ledger, colony, side)) for side in (baseline[name], ids))
        if then and lately and _comparable(then, lately):
            before[name] = [each.text for each in then]
            after[name] = [each.text for each in lately]
    return before, after


def _heard(ledger: Ledger, colony: str, run_ids: Iterable[str]) -> Iterator[_Heard]:
    for run_id in run_ids:
        steps = ledger.under(f"run:{run_id}")
        if not all(map(usable, steps)):
            continue
        replies = [step for step in steps if is_reply_in(step.record, colony)]
        # Sorted, because replies to questions that are asked together come in any order.
        said = sorted(text_of([each.data, *_calls(each)]) for each in replies)
        failed = any(step.record.kind == "failure" for step in steps)
        questions = {each.payload["step"] for each in replies}
        others = {step.record.config for step in steps if step.record.colony != colony} - {""}
        yield _Heard(None if failed else "\n".join(said), steps[0].record.config, questions, others)


def _comparable(then: Sequence[_Heard], lately: Sequence[_Heard]) -> bool:
    """False where something other than this colony and its model accounts for a difference."""
    colleagues = [set().union(*(each.others for each in side)) for side in (then, lately)]
    if colleagues[0] - colleagues[1] and colleagues[1] - colleagues[0]:
        return False
    # The same code asks the same questions, unless it was given other knowledge or another date.
    old, new = (set().union(*(each.questions for each in side)) for side in (then, lately))
    return then[0].config != lately[0].config or not (old and new) or bool(old & new)


def _calls(reply: Evidence) -> Iterator[object]:
    return ([call["name"], call["arguments"]] for call in reply.payload["tool_calls"])

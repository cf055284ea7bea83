"""The lineage of a line of work: which records its next step stands on."""

from collections.abc import Iterable, Sequence

from colonyforge.errors import Waiting
from colonyforge.forges.call import Call
from colonyforge.ledger import Entry, Record

_MAX_PARENTS = 16


class Trail:
    """Code may use anything it has seen, so a step descends from every step finished before it.

    Only the tips are kept: the finished steps that no other finished step descends from.
    """

    def __init__(self, call: Call, tips: Sequence[str] = (), branch: str = "") -> None:
        self.call = call
        self.tips = dict.fromkeys(tips)
        self.branch = branch
        """Which of the call's lines of work this is, where several may pass each other."""
        self.pause: Waiting | None = None
        """It waits for a person. Code that catches that still goes no further."""
        self._join: Entry | None = None

    async def parents(self) -> list[str]:
        """The parents of a step that starts now."""
        call = self.call
        call.check_wanted()
        if self.pause:
            raise self.pause.with_traceback(None)
        if not self.tips:
            roots = await call.begin()
            self.tips = self.tips or dict.fromkeys(roots)
        if len(self.tips) <= _MAX_PARENTS:
            return list(self.tips)
        # Without this, m steps that follow n steps would need m * n links.
        tips = tuple(self.tips)
        if self._join is None or self._join.record.parents != tips:
            self._join = Entry(call.record("join", tips), {"data": None})
        join = self._join
        await call.commit(join)
        self.advance(join.record, tips)
        return [join.record.id]

    def advance(self, record: Record, behind: Sequence[str] = ()) -> None:
        """Take in a finished step, which descends from the records `behind`."""
        for parent in behind:
            self.tips.pop(parent, None)
        self.tips[record.id] = None
        if record.valid_until is not None and record.valid_until < self.call.valid_until:
            self.call.valid_until = record.valid_until

    def merge(self, branches: Iterable[Trail], start: Sequence[str]) -> None:
        """Take in the steps of branches that set out from the records `start`."""
        for branch in branches:
            self.tips.update(branch.tips)
            self.pause = self.pause or branch.pause
            for parent in start:
                if parent not in branch.tips:
                    self.tips.pop(parent, None)

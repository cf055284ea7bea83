"""What earlier rows proved, as data that carries over to later windows and later runs.

Nothing here outranks the rows at hand: a repair is withheld wherever they speak against it.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import polars as pl
from pydantic import BaseModel

from colonyforge.library.clean.evidence import Findings
from colonyforge.library.clean.repair import Draft, keyed
from colonyforge.library.clean.result import Rule
from colonyforge.library.clean.spelling import any_lookalike, is_near

_MAX_REMEMBERED = 50_000  # values, for one kind of table
_NEWCOMER_SHARE = 0.05
_KIN_SHARE, _KIN_VALUES = 0.6, 3


class Vocabulary(BaseModel):
    """A column whose values recur."""

    sound: list[str]
    """The values that were not found to be wrong."""
    doubtful: list[str] = []
    """Those of them that look like misspellings."""
    misspelt: dict[str, str] = {}
    given: str | None = None
    usual: dict[str, str] = {}
    """For each value of the column `given`, the value that goes with it."""

    def __len__(self) -> int:
        return len(self.sound) + len(self.misspelt) + len(self.usual)


class Known(BaseModel):
    """One kind of table."""

    forms: dict[str, list[Rule]] = {}
    columns: dict[str, Vocabulary] = {}

    def describes(self, cells: pl.DataFrame) -> bool:
        """Whether these rows are about the same things. A shared header does not show that."""
        met = filled = distinct = 0
        for name, known in self.columns.items():
            column = cells[name].drop_nulls()
            familiar = column.filter(column.is_in([*known.sound, *known.misspelt]))
            met, filled = met + len(familiar), filled + len(column)
            distinct += familiar.n_unique()
            if known.given:
                pairs = cells.select(known.given, name).drop_nulls().rows()
                agree = [known.usual[key] == value for key, value in pairs if key in known.usual]
                if 2 * sum(agree) < len(agree):
                    return False
        return distinct >= _KIN_VALUES and met >= _KIN_SHARE * filled

    def fits(self, cells: pl.DataFrame) -> bool:
        """Whether no row has a doubtful value, a gap, or a sound value that belongs elsewhere."""
        for name, known in self.columns.items():
            if known.doubtful and cells[name].is_in(known.doubtful).any():
                return False
            if known.given:
                sound = set(known.sound)
                for key, value in cells.select(known.given, name).unique().iter_rows():
                    if known.usual.get(key, value) != value and (not value or value in sound):
                        return False
        return bool(self.columns)

    def updated(self, newer: Known) -> Known:
        """Both, as far as there is room. What `newer` found replaces what was found before."""
        columns, room = {}, _MAX_REMEMBERED
        for name, known in (self.columns | newer.columns).items():
            if (old := self.columns.get(name)) and known is not old:
                known = _merged(old, known)
            if len(known) <= room:
                columns[name], room = known, room - len(known)
        return Known(forms=self.forms | newer.forms, columns=columns)


def _merged(old: Vocabulary, new: Vocabulary) -> Vocabulary:
    sound = {*old.sound, *new.sound} - new.misspelt.keys()
    misspelt = old.misspelt | new.misspelt
    witness = old if old.given and not new.given else new
    return Vocabulary(
        sound=sorted(sound),
        doubtful=sorted({*old.doubtful, *new.doubtful}),
        misspelt={wrong: right for wrong, right in misspelt.items() if wrong not in sound},
        given=witness.given,
        usual=(old.usual if old.given == witness.given else {}) | witness.usual,
    )


def learn(
    cells: pl.DataFrame, texts: Collection[str], findings: Findings, carried: Sequence[Rule]
) -> Known:
    """What weighed rows say of their recurring columns: `texts`, and those that another settles."""
    columns = {}
    for name, witness in findings.recurring.items():
        if name not in texts and not witness:
            continue  # a new price or day is no news
        rules = [rule for rule in (*findings.rules, *carried) if rule.column == name]
        wrong = {case[1] for rule in rules if rule.kind != "shifted" for case in rule.cases}
        wrong -= witness.established if witness else set()
        doubts = [rule for rule in findings.doubts if rule.column == name and not rule.given]
        spelt = [case for rule in rules if rule.kind == "spelling" for case in rule.cases]
        columns[name] = Vocabulary(
            sound=sorted(set(cells[name].unique().drop_nulls().to_list()) - wrong),
            doubtful=sorted({case[1] for rule in doubts for case in rule.cases}),
            misspelt={old: new for _, old, new in spelt},
            given=witness.name if witness else None,
            usual=witness.usual if witness else {},
        )
    return Known(columns=columns)


def unopposed(rules: Sequence[Rule], findings: Findings) -> list[Rule]:
    """`rules`, less the cases about a value that the weighed rows show to be a real one."""
    kept = []
    for rule in rules:
        witness = findings.recurring.get(rule.column)
        cases = [case for case in rule.cases if not (witness and case[1] in witness.established)]
        kept.append(rule.model_copy(update={"cases": cases}))
    return [rule for rule in kept if rule.cases]


def explain(draft: Draft, columns: Mapping[str, Vocabulary]) -> tuple[list[Rule], bool]:
    """Rules for the values not known to be sound, and whether the rest need no weighing."""
    rules, complete = [], True
    for name, known in columns.items():
        present = draft.columns[name].counts.keys() - {""}
        if strange := present.difference(known.sound):
            cases = _cases(draft, name, known, strange)
            if complete and (rest := strange - {wrong for _, wrong, _ in cases}):
                complete = _are_newcomers(draft, name, known, rest, present - (strange - rest))
            if settled := [case for case in cases if case[0]]:
                why = f"earlier rows with the same {known.given!r} agree on another value"
                rules.append(
                    Rule(
                        kind="dependency",
                        column=name,
                        evidence=why,
                        given=known.given,
                        cases=settled,
                    )
                )
            if plain := [case for case in cases if not case[0]]:
                why = "earlier rows showed it to be a misspelling"
                rules.append(Rule(kind="spelling", column=name, evidence=why, cases=plain))
    return rules, complete


def _are_newcomers(
    draft: Draft, name: str, known: Vocabulary, values: set[str], present: set[str]
) -> bool:
    """Whether `values` are a few new things, such as customers, with no sign of being errors."""
    column, names = draft.columns[name], list(draft.columns)
    rows = column.rows(column.among(values))
    if len(rows) > _NEWCOMER_SHARE * len(column.codes):
        return False
    if known.given and known.usual.keys() & draft.columns[known.given].at(rows).texts():
        return False
    beside = names[names.index(name) + 1 :][:1]
    if not all(all(draft.columns[other].at(rows).texts()) for other in beside):
        return False  # the value on its right may have run into this cell
    return not any_lookalike(values, present)


def _cases(
    draft: Draft, name: str, known: Vocabulary, strange: set[str]
) -> list[tuple[str, str, str]]:
    column = draft.columns[name]
    rows, counts = column.rows(column.among(strange)), column.counts
    keys_of = defaultdict(list)
    for key, wrong in dict.fromkeys(keyed(draft, name, known.given, rows)):
        keys_of[wrong].append(key)
    cases = []
    for wrong, found in sorted(keys_of.items()):
        rights = {known.usual.get(key) for key in found}
        if len(rights) == 1 and (right := rights.pop()) and is_near(wrong, right):
            own = [(key, wrong, right) for key in found]
        elif right := known.misspelt.get(wrong):
            own = [("", wrong, right)]
        else:
            continue
        # A value that recurs, and is not outnumbered, is how these rows spell it.
        if counts[wrong] == 1 or counts.get(right, 0) >= 2 * counts[wrong]:
            cases += own
    return cases

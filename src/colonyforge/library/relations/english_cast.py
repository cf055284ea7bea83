"""Decide which English names are one person. In doubt they stay apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf

from colonyforge.library.relations import english_names
from colonyforge.library.relations.english_given_names import SEX_OF_GIVEN
from colonyforge.library.relations.english_kin import PERSONAL, WHICH, sex_in
from colonyforge.library.relations.english_names import Form, Found
from colonyforge.library.relations.mentions import Mention, Mentions
from colonyforge.library.relations.titles import MARRIED, MISTER, UNMARRIED, is_a, sex_of
from colonyforge.library.summarize.source import Source

_PRONOUN = re.compile(r"\b(?:(he|his|himself)|she|her|herself)\b", re.I)
_SUBJECT = re.compile(r"\bs?he\b", re.I)
_KIN_BEFORE = re.compile(rf"(?:\b(?:[Hh]is|[Hh]er|[Mm]y|[Tt]heir)|['’]s) {WHICH}({PERSONAL}),? $")
_KIN_AFTER = re.compile(
    rf"(?:,| is| was) (?:the|an?|his|her|my|\w+['’]s) {WHICH}({PERSONAL})(?=[,.]| of)"
)
_KIN_VOTES = 3  # "her brother Tom" says more than a pronoun that happens to follow
_ALSO_CALLED = re.compile(
    r",? \(?(?:alias|otherwise|nicknamed|whose real name was"
    r"|(?:(?:who was|better|commonly|also|familiarly) )+(?:called|known as)) [“\"]?"
)
_ANSWERS = re.compile(r"[“\"](?:That(?: is|['’]s) (?:my name|me)|It is I|I am s?he)\b")
_BEFORE_SURNAMES = "Colonel|Captain|Major|General|Sergeant|Dr|Doctor|Professor|Judge|Inspector"
_SHORT_FOR = """Lizzy:Elizabeth Lizzie:Elizabeth Eliza:Elizabeth Beth:Elizabeth Tom:Thomas
    Bill:William Bob:Robert Dick:Richard Jim:James Joe:Joseph Ned:Edward Meg:Margaret Sam:Samuel
    Maggie:Margaret Ben:Benjamin Fred:Frederick Charlie:Charles Jo:Josephine Nick:Nicholas
    Peggy:Margaret Mike:Michael Dave:David Dan:Daniel Matt:Matthew Steve:Steven Liz:Elizabeth"""
_FORMAL = dict(pair.split(":") for pair in _SHORT_FOR.split())


@dataclass(eq=False)
class _Someone:
    forms: Counter[Form] = field(default_factory=Counter)
    votes: Counter[str] = field(default_factory=Counter)
    scenes: set[int] = field(default_factory=set)
    """The sentences in which the narrator names them. Two names in one are seldom one person."""
    narrated: Counter[Form] = field(default_factory=Counter)

    @property
    def titles(self) -> set[str]:
        return {form.title for form in self.forms if form.title}

    @property
    def sex(self) -> str:
        if said := {sex_of(title) for title in self.titles} - {""}:
            return min(said)
        likely = (sex for sex, count in self.votes.items() if count > 0.66 * self.votes.total())
        return next(likely, "")

    def name(self, shared: set[tuple[str, ...]]) -> str:
        """The usual name, made full if the text does so, and titled if a wife shares it."""
        usual = self.forms.most_common(1)[0][0]
        # A rare word before a usual name is as likely an adjective as a given name.
        kindred = [
            form
            for form, count in self.forms.items()
            if set(form.words) >= set(usual.words)
            if form.words[:1] == usual.words[:1]
            or 20 * count >= self.forms[usual]
            or not usual.words
        ]

        def fullness(form: Form) -> tuple[int, bool, int]:
            is_clearer = bool(form.title) == (len(form.words) == 1)
            if len(form.words) == 1 and form.words not in shared:
                is_clearer &= 20 * self.forms[form] >= self.forms[usual]
            return min(2, len(form.words)), is_clearer, self.forms[form]

        return max(kindred, key=fullness).text

    def has(self, kind: str) -> bool:
        return any(is_a(kind, title) for title in self.titles)

    def absorb(self, other: _Someone) -> None:
        self.forms += other.forms
        self.votes += other.votes
        self.scenes |= other.scenes
        self.narrated += other.narrated
        other.forms = Counter()


def find(source: Source) -> Mentions:
    found = english_names.find(source)
    groups = _gather(source, found)
    _join_titles(groups)
    _join_given_names(groups)
    _join_surnames(groups)
    _join_ranks(groups)
    owner = {form: one for _, one in _living(groups) for form in one.forms}
    for first, second in _stated_aliases(source, found):
        a, b = owner.get(first), owner.get(second)
        if a and b and a is not b and _agree(a, b):
            owner |= dict.fromkeys(b.forms, a)
            a.absorb(b)
    shared = {form.words for form in owner if is_a(MARRIED, form.title)}
    named = {one: (one.name(shared), one.sex) for one in set(owner.values())}
    return [
        [
            Mention(start, end, form.text, *named[owner[form]])
            for start, end, form in names
            if form in owner
        ]
        for names in found
    ]


_Groups = dict[tuple[tuple[str, ...], str], _Someone]


def _living(groups: _Groups) -> list[tuple[tuple[str, ...], _Someone]]:
    return [(words, one) for (words, _), one in groups.items() if one.forms]


def _gather(source: Source, found: list[list[Found]]) -> _Groups:
    """The forms by their words and kind of title, with the pronouns that follow them."""
    groups: _Groups = defaultdict(_Someone)
    # "My aunt Hale" says nothing of the man who is called just "Hale".
    misters = {one.form.words for names in found for one in names if is_a(MISTER, one.form.title)}
    for index, names in enumerate(found):
        sentence = source.sentences[index]
        for number, (start, end, form) in enumerate(names):
            kinds = (kind for kind in (MARRIED, UNMARRIED, MISTER) if is_a(kind, form.title))
            one = groups[form.words, next(kinds, form.title) if form.words else form.title]
            one.forms[form] += 1
            kin = _KIN_BEFORE.search(sentence.text, max(0, start - 40), start)
            kin = kin or _KIN_AFTER.match(sentence.text, end)
            if kin and form.words not in misters and (sex := sex_in(kin[1])):
                one.votes[sex] += _KIN_VOTES
            if form.text not in sentence.narration:
                continue
            one.scenes.add(index)
            one.narrated[form] += 1
            rest = sentence.text[end:]
            if len(names) == 1 and index + 1 < len(found):
                rest += " " + source.sentences[index + 1].text[:4]
            elif number + 1 < len(names):
                rest = sentence.text[end : names[number + 1].start]
            # In "He told Ann that his son had come", the pronoun is not Ann's.
            if (pronoun := _PRONOUN.search(rest[:120])) and not _SUBJECT.search(
                sentence.text, 0, start
            ):
                one.votes["he" if pronoun[1] else "she"] += 1
    for (words, title), one in groups.items():
        if len(words) > 1 and not title and (given := groups.get((words[:1], ""))):
            one.votes += given.votes
        if words and words not in misters and words[0] in SEX_OF_GIVEN:
            one.votes[SEX_OF_GIVEN[words[0]]] += _KIN_VOTES
    return dict(groups)


def _join_titles(groups: _Groups) -> None:
    """The same words under another title are the same person, unless a family shares them."""
    variants: defaultdict[tuple[str, ...], list[_Someone]] = defaultdict(list)
    for words, one in _living(groups):
        variants[words].append(one)
    full = [words for words in variants if len(words) > 1]
    given = {words[0] for words in full}
    families = {words[-1] for words in full if words[:1] in variants}
    for words, alike in variants.items():
        if not words:
            continue
        is_personal = len(words) > 1 or words[0] in given
        men = [one for one in alike if one.titles and (one.sex != "she")]
        women = [one for one in alike if one.titles and one.sex == "she"]
        for same in (men, women) if is_personal else () if words[0] in families else (men,):
            for other in same[1:]:
                if not _meet(same[0], other):
                    same[0].absorb(other)
        if plain := groups.get((words, "")):
            # A surname alone means a man, and "Mrs. John Hale" is not John Hale.
            hers = [
                one
                for one in women
                if one.has(UNMARRIED) or ((is_personal or one.has("Aunt")) and plain.sex == "she")
            ]
            is_woman = plain.sex == "she" and (not men or plain.votes.total() >= 4)
            is_woman |= is_personal and not men and plain.sex != "he"
            best = _dominant(hers if is_woman else men)
            if best and not _is_too_familiar(plain, best):
                best.absorb(plain)


def _join_given_names(groups: _Groups) -> None:
    everyone = _living(groups)
    full = [(words, one) for words, one in everyone if len(words) > 1]
    surnames = {words[-1] for words, _ in full}
    # Looked up by a word, since a directory has thousands of names.
    bearers: defaultdict[tuple[str, str], list[tuple[tuple[str, ...], _Someone]]] = defaultdict(
        list
    )
    for words, one in everyone:
        for word in {"", *words[1:]} if words else ():
            bearers[words[0], word].append((words, one))
    for words, one in sorted(everyone, key=lambda entry: -len(entry[0])):
        if not words or (len(words) == 1 and words[0] in surnames and one.titles):
            continue
        if len(words) == 1 and one.has(_BEFORE_SURNAMES):
            continue
        formal, last = _FORMAL.get(words[0], ""), words[-1] if len(words) > 1 else ""
        alike = [*bearers[words[0], last], *bearers[formal, last]]
        fuller = [
            other
            for name, other in alike
            if len(name) > 1 and name != words and set(words[1:]) <= set(name)
        ]
        if formal and not fuller and len(words) == 1:
            fuller = [other for name, other in alike if name == (formal,)]
        best = _dominant([other for other in fuller if _agree(one, other)])
        if best and not _is_too_familiar(one, best):
            best.absorb(one)


def _join_surnames(groups: _Groups) -> None:
    """Miss Hale is Ann Hale if she is the one woman of that name; Mrs. Hale may be her mother."""
    families: defaultdict[str, list[tuple[int, _Someone]]] = defaultdict(list)
    for words, one in _living(groups):
        if words:
            families[words[-1]].append((len(words), one))
    for family in families.values():
        short = [one for size, one in family if size == 1]
        for one in short:
            fuller = [other for size, other in family if size > 1 and _agree(one, other)]
            if one.sex == "she":
                women = [other for other in fuller if other.sex == "she" or _presents(other, one)]
                fuller = [other for other in women if other.has(MARRIED) == one.has(MARRIED)]
            elif (
                one.sex == "he" and _dominant([man for man in short if man.sex == "he"]) is not one
            ):
                continue
            if len(fuller) > 1 and not one.titles:  # "Tom Hale … Hale and his brother, Sam Hale"
                fuller = [
                    other for other in fuller if _presents(other, one) and not _meet(one, other)
                ]
            if len(fuller) == 1 and not _told_apart(one, fuller[0]):
                fuller[0].absorb(one)


def _join_ranks(groups: _Groups) -> None:
    """ "The Duke" is the one duke, or nobody if there are several."""
    everyone = _living(groups)
    for words, one in everyone:
        title = min(one.titles, default="")
        if not words and title.istitle():
            holders = [other for name, other in everyone if name and title in other.titles]
            if len(holders) == 1:
                holders[0].absorb(one)
            elif holders or one.forms.total() < 3:
                one.forms = Counter()


def _stated_aliases(source: Source, found: list[list[Found]]) -> Iterable[tuple[Form, Form]]:
    sentences = source.sentences
    for index, names in enumerate(found):
        text = sentences[index].text
        for first, second in pairwise(names):
            between = text[first.end : second.start]
            is_role = not (first.start or first.form.words) and text.startswith(",", second.end)
            if _ALSO_CALLED.fullmatch(between) or (is_role and between == ", "):
                yield first.form, second.form
        # A name is called out, and whoever is named next owns to it.
        if len(names) == 1 and text.startswith("?", names[0].end) and names[0].start == 1:
            following = range(index + 1, min(index + 3, len(found)))
            others = [name for later in following for name in found[later]]
            if len(others) == 1 and any(_ANSWERS.match(sentences[n].text) for n in following):
                yield others[0].form, names[0].form


def _agree(one: _Someone, other: _Someone) -> bool:
    return not (one.sex and other.sex) or one.sex == other.sex


def _presents(full: _Someone, short: _Someone) -> bool:
    """The press gives a full name once, and then the surname alone, for a woman too."""
    return not short.titles and min(full.scenes, default=inf) <= min(short.scenes, default=0)


def _meet(one: _Someone, other: _Someone) -> bool:
    """Whether the narrator names both in one sentence more often than a change of style would."""
    return 20 * len(one.scenes & other.scenes) > min(len(one.scenes), len(other.scenes))


def _is_too_familiar(plain: _Someone, other: _Someone) -> bool:
    """A narrator who mostly says "Lady Ann" means someone else by "Ann"."""
    formal = sum(count for form, count in other.forms.items() if form.title in ("Lady", "Sir"))
    return not plain.titles and 0 < 3 * plain.narrated.total() < formal


def _told_apart(short: _Someone, full: _Someone) -> bool:
    """A narrator who says both "Mr. Hale" and "Tom" means two men. Lady Ann is no one's Mrs."""
    formal = sum(count for form, count in short.narrated.items() if form.title)
    familiar = sum(count for form, count in full.narrated.items() if len(form.words) == 1)
    if short.sex == "she":
        return "Lady" in full.titles - short.titles or _meet(short, full)
    if short.narrated.total() > formal + formal // 10:  # then the bare surname is his usual name
        return False
    return _meet(short, full) or (min(formal, familiar) >= 2 and not full.titles & short.titles)


def _dominant(people: list[_Someone]) -> _Someone | None:
    ranked = sorted((one for one in people if one.forms), key=lambda one: -one.forms.total())
    if len(ranked) == 1 or (ranked and ranked[0].forms.total() >= 4 * ranked[1].forms.total()):
        return ranked[0]
    return None

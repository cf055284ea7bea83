"""Find the names of people in English, as opposed to places, ships and other capitalised words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from colonyforge.grounding.words import FUNCTION_WORDS
from colonyforge.library.relations.titles import RANK, TITLE, is_a, is_pronoun, sex_of
from colonyforge.library.summarize.people import People
from colonyforge.library.summarize.source import Source

SAYS = (
    "said|says|asked|replied|answered|cried|exclaimed|whispered|shouted|murmured|muttered"
    "|remarked|added|continued|resumed|observed|retorted|inquired"
)
_ACTS = re.compile(
    rf" (?:\w+ly )?(?:{SAYS}|thought|felt|knew|smiled|laughed|sighed|wept|spoke|listened|nodded"
    r"|walked|sat|saw|heard|told|wrote|loved|hated|married|killed|met|wanted|wished|hired|divorced)\b"
    r"| (?:loves|hates|marries|work(?:s|ed) for|(?:is|was) (?:married|engaged|in love))\b"
)
KIN = (
    "(?:(?:grand|step|god|half|foster)-?)?(?:father|mother|son|daughter|brother|sister|child)"
    "(?:-in-law)?|wife|husband|widow|uncle|aunt|nephew|niece|cousin|friend|fianc[ée]e?|lover"
    "|mistress|servant|maid|valet|housekeeper|steward|master|pupil|tutor|teacher|guardian|ward"
    "|colleague|partner|neighbou?r|enemy|rival|employer|patron(?:ess)?|secretary|assistant|boss"
    "|ex-(?:wife|husband)|(?:boy|girl)friend|manager|employee|student|mentor|apprentice"
    "|classmate|roommate|co-?worker"
)
ONLY_KIN = "father|mother|wife|husband"
JOB = (
    "nun|officer|captain|doctor|priest|landlord|landlady|driver|coachman|cook|nurse|judge|mayor"
    "|sergeant|stranger|pedlar|sailor|butler|governess|schoolmaster"
)
_NOT_FOR = {
    "he": re.compile("mother|daughter|sister|wife|widow|aunt|niece|mistress|maid"),
    "she": re.compile("father|son|brother|husband|uncle|nephew"),
}
_WHO = re.compile(r",? who\b")  # also said of nations
_AFTER_A_PERSON = re.compile(rf"['’]s (?:\w+ )?(?:{KIN}|eyes|face|voice|hand|mind)\b")
_BEFORE_A_PERSON = re.compile(
    rf"\b(?:{SAYS}|(?:married|engaged)(?: to)?|marries|in love with"
    "|killed|murdered|betrayed|told|hired|divorced"
    rf"|(?:[Hh]is|[Hh]er|[Tt]heir|[Mm]y|s|an?) (?:\w+ )?(?:{KIN})(?:,| is| named| called)?"
    rf"|^The (?:{JOB}),) $"
)
_IS_KIN = re.compile(
    rf"(?:,| is| was| has| had| and (?=his|her)) ?(?:\S+ ){{1,3}}(?:{KIN})\b"
    rf"|(?: and [A-Z]\w+)? (?:are|were) (?:\w+ )?(?:(?:{KIN})s|married|engaged)"
)
_MAYBE_BEFORE_A_PERSON = re.compile(
    rf"\b(?:(?:{KIN}) of(?: \w+ and)?|love[sd]|hate[sd]|met|work(?:s|ed) for) $"
)
_THING = re.compile(r"\b(?:[Tt]he|[Aa]n?|[Ii]n|[Aa]t|into|near|Rue|Saint|St\.|La) $|\bl['’]$")
_NOT_A_NAME = re.compile(
    r"God|Heaven|Providence|Christ|Oh|Ah|O|Yes|Nay|Eh|\w+day|January|February|July|\w+ember"
    r"|October|Street|Road|Park|House|Hall|Lodge|Rue|Place|Hotel|Mamm?a|Papa|Majesty|Highness"
    r"|Mesdames|Messieurs|Messrs|Misses|Mayor|St"
)
_WORD = r"(?:[OD]['’]|Mc|Mac)?[A-ZÀ-Þ][a-zß-ÿ]+(?:-[A-ZÀ-Þ][a-zß-ÿ]+)*(?!\w)"
_LINK = r" (?:(?:de|du|van|von|da|di)(?: la| der)? |d['’]|St\. )?"
_RUN = re.compile(
    rf"(?<![\w-])(?:(?:(?P<partner>{TITLE})\.? and (?:the )?)?"
    rf"(?P<title>(?:(?:M\.|Monsieur|Madame) l[ea] )?(?P<rank>{TITLE})\.?){_LINK}(?:[A-Z]\. )*)?"
    rf"(?P<name>(?!(?:{TITLE})\b){_WORD}(?:{_LINK}(?:[A-Z]\. )?(?!(?:{TITLE})\b){_WORD}){{0,3}})"
)
_RANK_ALONE = re.compile(
    rf"\b[Tt]he ({RANK}|Countess|Baroness|Duchess|Queen|Princess|Doctor)\b(?! [A-Z])"
)
_ROLE = re.compile(
    rf"\b[Tt]he (?:(?:two|three) |([A-Z]\w+|old|young|little|elder|younger) )?({JOB})(s)?\b"
)
_SHORT = 25_000  # characters; in less, one sign of being a person is all that can be expected
_ROLE_EVERY = 25_000  # characters; a rarer role is probably several people


class Form(NamedTuple):
    """One way of naming someone. With no `words` it is a rank or a role, like "the Duke"."""

    text: str
    title: str
    words: tuple[str, ...]


class Found(NamedTuple):
    start: int
    end: int
    form: Form


def find(source: Source) -> list[list[Found]]:
    """The names in each sentence. "Mr. and Mrs. Hale" is two, of which the first is just "Mr."."""
    usual = People(source).names
    every = Counter(re.findall(r"\w+", source.passage))

    def is_ordinary(word: str) -> bool:
        lower = word.lower()
        return (
            lower in FUNCTION_WORDS
            or is_pronoun(word)
            or (word not in usual and every[lower] > every[word] // 4)
        )

    found = []
    for sentence in source.sentences:
        names: list[Found] = []
        for run in _RUN.finditer(sentence.text):
            start = run.start("name")
            parts = list(re.finditer(_WORD, run["name"]))
            while parts and not run["title"] and is_ordinary(parts[0][0]):
                parts.pop(0)
            # In "Luckily Ann came", only its place in the sentence gave the first word a capital.
            is_stray = len(parts) > 1 and every[parts[1][0]] > 4 * every[parts[0][0]]
            if is_stray and not run["title"] and parts[0][0] not in usual:
                parts.pop(0)
            if parts and parts[0][0].lower() not in FUNCTION_WORDS:
                names += _read(run, start + parts[0].start(), tuple(part[0] for part in parts))
        found.append(names)
    people = _people(source, found, every)
    roles = _roles(source.passage)
    for sentence, names in zip(source.sentences, found, strict=True):
        names[:] = [name for name in names if name.form in people]
        for other in _unnamed(sentence.text, roles):
            if not any(one.start < other.end and other.start < one.end for one in names):
                names.append(other)
        names.sort()
    return found


def could_be(kin: str, sex: str) -> bool:
    """In "my aunt Hale", the name is not Mr. Hale's."""
    return not (sex in _NOT_FOR and _NOT_FOR[sex].search(kin))


def _read(run: re.Match[str], start: int, words: tuple[str, ...]) -> Iterator[Found]:
    if not run["title"]:
        yield Found(start, run.end(), Form(run.string[start : run.end()], "", words))
        return
    if (partner := run["partner"]) and sex_of(partner) != sex_of(run["rank"]):
        end = run.end("partner") + run.string.startswith(".", run.end("partner"))
        text = run.string[run.start() : end] + run.string[run.end("title") : run.end()]
        yield Found(run.start(), end, Form(text, partner, words))
    start = run.start("title")
    yield Found(start, run.end(), Form(run.string[start : run.end()], run["rank"], words))


def _people(source: Source, found: list[list[Found]], every: Counter[str]) -> set[Form]:
    """The forms that have a title, or that speak, feel or have relatives."""
    uses: Counter[Form] = Counter()
    human: Counter[Form] = Counter()
    thing: Counter[Form] = Counter()
    who: Counter[Form] = Counter()
    for sentence, names in zip(source.sentences, found, strict=True):
        text = sentence.text
        for start, end, form in names:
            before = text[max(0, start - 40) : start]
            uses[form] += 1
            thing[form] += bool(_THING.search(before))
            who[form] += bool(_WHO.match(text, end))
            human[form] += bool(
                any(sign.match(text, end) for sign in (_ACTS, _AFTER_A_PERSON, _IS_KIN))
                or _BEFORE_A_PERSON.search(before)
                or (len(source.passage) < _SHORT and _MAYBE_BEFORE_A_PERSON.search(before))
            )
    for form, count in who.items():
        if human[form] or not thing[form]:
            human[form] += count
    titled = {form.words[-1] for form in uses if form.title}

    def is_possible(form: Form) -> bool:
        last = form.words[-1]
        single = {last.removesuffix("s"), last.removesuffix("es")} - {last}
        is_plural = any(every[word] > every[last] and word in titled for word in single)
        is_plural |= any(is_a(TITLE, word) for word in single)
        if len(form.words) == 1 and human[form] < 2:
            # "The General Staff" has a title, and "Rumour said" speaks.
            is_word = every[last.lower()] and len(source.passage) > _SHORT
            if form.title in ("General", "Major", "Prince") and (thing[form] or not human[form]):
                return False
            if not form.title and len(source.passage) > _SHORT and (is_word or uses[form] == 1):
                return False
        return not (is_plural or any(map(_NOT_A_NAME.fullmatch, form.words)))

    possible = list(filter(is_possible, uses))
    untitled = [form for form in possible if not form.title and 4 * thing[form] <= uses[form]]
    people = {form for form in untitled if 25 * human[form] >= uses[form]}
    people |= {form for form in possible if form.title and 2 * thing[form] <= uses[form] + 4}
    # The rest count if they are made of a known person's names.
    known = {word for form in people for word in form.words}
    enough = 1 if len(source.passage) < _SHORT else 2
    return people | {
        form
        for form in untitled
        if form.words[-1] in known or (form.words[0] in known and uses[form] >= enough)
    }


def _roles(text: str) -> dict[str, str]:
    """What to call each unnamed person who keeps returning, such as "the old doctor"."""
    uses: defaultdict[str, list[re.Match[str]]] = defaultdict(list)
    for role in _ROLE.finditer(text):
        uses[role[2]].append(role)
    names = {}
    for noun, found in uses.items():
        single = [role for role in found if not role[3]]
        kinds = Counter(f"the {role[1]} {noun}" for role in single if role[1])
        if single and len(found) >= max(3, len(text) // _ROLE_EVERY):
            names[noun] = max(kinds, key=kinds.__getitem__, default=f"the {noun}")
    return names


def _unnamed(text: str, roles: dict[str, str]) -> Iterator[Found]:
    for rank in _RANK_ALONE.finditer(text):
        yield Found(*rank.span(), Form(f"the {rank[1]}", rank[1], ()))
    for role in _ROLE.finditer(text):
        said = "t" + role[0][1:]
        if role[2] in roles and said in (roles[role[2]], f"the {role[2]}"):
            yield Found(*role.span(), Form(said, role[2], ()))

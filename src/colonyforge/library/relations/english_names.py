"""Find the names of people in English, as opposed to places, ships and other capitalised words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from colonyforge.grounding.words import FUNCTION_WORDS
from colonyforge.library.relations.english_given_names import SEX_OF_GIVEN
from colonyforge.library.relations.english_kin import KIN, PERSONAL, RELATIVE, SEVERAL, WHICH
from colonyforge.library.relations.english_not_people import NOT_PEOPLE
from colonyforge.library.relations.titles import RANK, TITLE, is_a, is_pronoun, sex_of
from colonyforge.library.summarize.people import People
from colonyforge.library.summarize.source import Source

SAYS = (
    "said|says|asked|replied|answered|cried|exclaimed|whispered|shouted|murmured|muttered"
    "|remarked|added|continued|resumed|observed|retorted|inquired"
)
_ACTS = re.compile(
    r" (?:\w+ly )?(?:thought|felt|knew|smiled|laughed|sighed|wept|spoke|listened|nodded|walked|sat"
    r"|saw|heard|loved|hated|married|wed|killed|met|wished|divorced|phoned|shrugged"
    r"|loves|hates|marries|(?:now )?(?:work(?:s|ed) for|reports to)"
    r"|(?:is|was) (?:now )?(?:married|engaged|in love|born|dating))\b"
    r"|, \d\d,| \((?:b\. )?\d{4} ?[–-]"
)
_SAYS = re.compile(rf" (?:\w+ly )?(?:{SAYS})\b")
_ACTS_LIKE_A_FIRM = re.compile(
    rf" (?:\w+ly )?(?:{SAYS}|told|wrote|wanted|hired|fired|sued|died|manages)\b"
    rf"|['’]s (?:\w+ )?(?:{KIN})\b|, (?:an?|the) [^,]{{1,60}}, (?:{SAYS})\b"
)
JOB = (
    "nun|officer|captain|doctor|priest|landlord|landlady|driver|coachman|cook|nurse|judge|mayor"
    "|sergeant|stranger|pedlar|sailor|butler|governess|schoolmaster"
)
_WHO = re.compile(r",? who\b")  # also said of nations
_AFTER_A_PERSON = re.compile(
    rf"['’]s (?:\w+ )?(?:{PERSONAL}|{SEVERAL}|eyes|face|voice|hand|mind)\b"
)
_FIRM_TOO = "partner|rival|employer"
_BEFORE_A_PERSON = re.compile(
    rf"\b(?:{SAYS}|(?:married|engaged)(?: to)?|marries|wed|in love with|is dating|was dating"
    "|killed|murdered|betrayed|divorced|[Mm]y name is"
    rf"|(?:[Hh]is|[Hh]er|[Tt]heir|[Mm]y|[Oo]ur|whose|s|an?) (?:\w+ ){{0,2}}(?!{_FIRM_TOO})(?:{KIN})"
    r"(?:,| is| was| named| called)?"
    rf"|(?:[Hh]is|[Hh]er|[Mm]y) (?:\w+ )?partner,?|(?:man|woman|boy|girl) named|^The (?:{JOB}),) $"
)
_IN_A_FAMILY = re.compile(
    rf"\b(?:{SEVERAL}(?:[,:]|,? named|,? called)?|(?:son|daughter|child|father|mother) of)"
    r"(?: the late)?"
    r" (?:(?:[A-ZÀ-Þ]\S+ )+(?:and )?)?$"
)
_IS_KIN = re.compile(
    rf"(?: is| was| has| had| and(?= his| her)) (?:\S+ ){{1,3}}(?:{PERSONAL})\b"
    rf"|,(?: now| then)? (?:the |an? )?{WHICH}(?:{RELATIVE}|wife|husband|widow) of\b"
    rf"|(?:,| is| was) (?:[A-Z]\w+['’]s|his|her|my) (?:\w+ )?(?:{KIN})(?=[,.;]| and|$)"
    rf"|(?: and [A-Z]\w+)? (?:are|were|had been|had|have) (?:\w+ )?(?:{SEVERAL}|married|engaged)"
)
_AFTER_A_RELATIVE = re.compile(rf"\b(?:{RELATIVE}|wife|husband|widow) of(?: \w+ and)? $")
_BEFORE_EITHER = re.compile(
    r"\b(?:told|hired|fired|sued|manages|love[sd]|hate[sd]|met|(?:work(?:s|ed) for|reports to)"
    rf"|(?:{KIN})(?:,| of)?) $"
)
_HE_OR_SHE = re.compile(r"\b(?:s?he|his|him|her)\b", re.I)
_GOES_ON = re.compile(
    r"(?:(?!\b(?:him|her)\b)[^A-Z]){0,120}?"
    r"(?:\b(?:s?he|his|(?<!ed )(?<!told )her)\b|[.!?] (?:S?[Hh]e|His|Her)\b)"
)
_PET = re.compile(
    r"\b(?:[Hh]is|[Hh]er|[Tt]heir|[Mm]y|[Oo]ur|s|an?) (?:\w+ )?"
    r"(?:dog|cat|puppy|kitten|horse|pony|parrot|terrier|spaniel)(?:,|,? named|,? called)? $"
)
FIRM = (
    r"Inc|Corp|Corporation|Ltd|Company|Group|Holdings|Partners|Capital|Bank|Insurance|Logistics"
    r"|Industries|Systems|Technologies|Labs|Motors|Airlines|Airways|Air|Energy|Health|Media|News"
    r"|Times|Journal|University|College|School|Institute|Hospital|Foundation|Council|Department"
)
_AFTER_A_FIRM = re.compile(rf" (?:&|shares\b|(?:{SAYS})(?: on \w+day)?(?: that)? its\b)")
_ALSO_A_SURNAME = ("Park", "Hall", "House", "Street", "Lodge")
_THING = re.compile(r"\b(?:[Tt]he|[Aa]n?|[Ii]n|[Aa]t|into|near|Rue|Saint|St\.|La) $|\bl['’]$")
_NOT_A_NAME = re.compile(
    r"God|Jesus|Heaven|Providence|Christ|Oh|Ah|O|Yes|Nay|Eh|\w+days?|January|February|July|\w+ember"
    r"|October|Road|Rue|Place|Hotel|Mamm?a|Papa|Majesty|Highness"
    r"|Mesdames|Messieurs|Messrs|Misses|Mayor|St"
)
_OPENER = re.compile(
    "Unlike|Like|Despite|Besides|Without|Except|Behind|Beside|Meanwhile|Yesterday|Today|Tonight"
    "|Perhaps|Maybe|Later|Soon|Eventually|Finally|Suddenly|Luckily|Sadly|Afterwards?|Sometimes"
)
_WORD = r"(?:[OD]['’]|Mc|Mac)?[A-ZÀ-Þ][a-zß-ÿ]+(?:-[A-ZÀ-Þ][a-zß-ÿ]+)*(?!\w)"
_LINK = r" (?:(?:de|du|van|von|da|di)(?: la| der)? |d['’]|St\. )?"
_RUN = re.compile(
    rf"(?<![\w-])(?:(?:(?P<partner>{TITLE})\.? and (?:the )?)?"
    rf"(?P<title>(?:(?:M\.|Monsieur|Madame) l[ea] )?(?P<rank>{TITLE})\.?){_LINK}(?:[A-Z]\. )*)?"
    rf"(?P<name>(?!(?:{TITLE})\b){_WORD}(?:{_LINK}(?:[A-Z]\. |[“\"]{_WORD}[”\"] )?"
    rf"(?!(?:{TITLE})\b){_WORD}){{0,3}})"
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
            or bool(_OPENER.fullmatch(word))
            or (word not in usual and every[lower] > every[word] // 4)
        )

    def is_stray(word: str, name: str, run: re.Match[str]) -> bool:
        """In "Luckily Ann came", only its place in the sentence gave the first word a capital."""
        is_inside = re.match("[a-z,] ", run.string[max(0, run.start() - 2) :])
        if word in SEX_OF_GIVEN or (is_inside and len(source.passage) < _SHORT):
            return False
        is_family = word.endswith("s") and every[word[:-1]] > every[word]
        return is_family or (word not in usual and every[name] > 4 * every[word])

    found = []
    for sentence in source.sentences:
        names: list[Found] = []
        for run in _RUN.finditer(sentence.text):
            start = run.start("name")
            parts = list(re.finditer(_WORD, run["name"]))
            while parts and not run["title"] and is_ordinary(parts[0][0]):
                parts.pop(0)
            if len(parts) > 1 and not run["title"] and is_stray(parts[0][0], parts[1][0], run):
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


def _count_signs(source: Source, found: list[list[Found]]) -> defaultdict[Form, Counter[str]]:
    """How often each form is used, and how often as a person, a thing, a firm or either."""
    signs: defaultdict[Form, Counter[str]] = defaultdict(Counter)
    sentences, is_short = source.sentences, len(source.passage) < _SHORT
    for index, (sentence, names) in enumerate(zip(sentences, found, strict=True)):
        text = sentence.text
        following = " ".join([text, *(one.text[:4] for one in sentences[index + 1 : index + 2])])
        for start, end, form in names:
            before, tally = text[max(0, start - 40) : start], signs[form]
            tally["uses"] += 1
            tally["thing"] += bool(_THING.search(before))
            tally["pet"] += bool(_PET.search(before))
            tally["who"] += bool(_WHO.match(text, end))
            tally["firm"] += bool(_AFTER_A_FIRM.match(text, end) or before.endswith("& "))
            if (
                any(sign.match(text, end) for sign in (_ACTS, _AFTER_A_PERSON, _IS_KIN))
                or (sentence.narration != text and _SAYS.match(text, end))
                or _BEFORE_A_PERSON.search(before)
                or (is_short and _IN_A_FAMILY.search(text, max(0, start - 80), start))
                or (is_short and _AFTER_A_RELATIVE.search(before))
            ):
                tally["human"] += 1
            elif _ACTS_LIKE_A_FIRM.match(text, end) or (is_short and _BEFORE_EITHER.search(before)):
                tally["either"] += 1
            if start == names[0].start and not _HE_OR_SHE.search(text, 0, start):
                tally["he or she"] += bool(_GOES_ON.match(following, end))
    return signs


def _people(source: Source, found: list[list[Found]], every: Counter[str]) -> set[Form]:
    """The forms that have a title, or that speak, feel or have relatives.

    Firms and capitals also say, hire and sue, so those deeds count only beside some other sign.
    """
    signs = _count_signs(source, found)
    uses = {form: tally["uses"] for form, tally in signs.items()}
    thing = {form: tally["thing"] for form, tally in signs.items()}
    human = {}
    for form, tally in signs.items():
        is_given = form.words[0] in SEX_OF_GIVEN
        is_borne_out = tally["human"] or tally["he or she"] or is_given
        human[form] = tally["human"] + (tally["either"] if is_borne_out else 0)
        # A shop may be called Ann Taylor, but seldom just Ann, and it is not "she".
        if is_given and len(source.passage) < _SHORT:
            human[form] += len(form.words) == 1 or tally["he or she"]
        human[form] += tally["who"] if human[form] or not thing[form] else 0
    firms = {
        form.words
        for form, tally in signs.items()
        if not form.title
        if tally["firm"] > tally["human"] or any(is_a(FIRM, word) for word in form.words)
    }
    brands = {words[:1] for words in firms}
    titled = {form.words[-1] for form in uses if form.title}

    def is_possible(form: Form) -> bool:
        last = form.words[-1]
        single = {last.removesuffix("s"), last.removesuffix("es")} - {last}
        is_plural = any(every[word] > every[last] and word in titled for word in single)
        is_plural |= any(is_a(TITLE, word) for word in single)
        is_firm = form.words in firms or (form.words in brands and signs[form]["human"] < 2)
        is_pet = 25 * signs[form]["pet"] >= uses[form] and last not in SEX_OF_GIVEN
        is_famous = len(form.words) == 1 and last in NOT_PEOPLE
        if (is_firm or is_pet or is_famous) and not form.title:
            return False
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
    people = {
        form
        for form in untitled
        if 25 * human[form] >= uses[form]
        if form.words[-1] not in _ALSO_A_SURNAME or signs[form]["human"] > max(1, thing[form])
    }
    people |= {form for form in possible if form.title and 2 * thing[form] <= uses[form] + 4}
    # The rest count if they are made of a known person's names.
    known = {word for form in people for word in form.words}
    enough = 1 if len(source.passage) < _SHORT else 2
    return people | {
        form
        for form in untitled
        if form.words[-1] in known
        or (
            form.words[0] in known
            and uses[form] >= enough
            and form.words[-1] not in _ALSO_A_SURNAME
        )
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

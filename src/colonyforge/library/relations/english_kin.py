"""The English nouns for what one person is to another."""

import re

RELATIVE = (
    "(?:(?:great-)*(?:grand|step|god|half|foster)-?)?"
    "(?:father|mother|son|daughter|brother|sister|child|dad|m[ou]m)(?:-in-law)?"
    "|grand[mp]a|(?:great-)?(?:uncle|aunt|nephew|niece)|cousin"
)
_FAMILY = (
    f"{RELATIVE}|(?:ex-)?(?:wife|husband|(?:boy|girl)friend)|widow|spouse"
    "|friend|fianc[ée]e?|lover|mistress|servant|maid|valet|housekeeper|steward|master|pupil"
    "|tutor|teacher|guardian|ward|colleague|neighbou?r|enemy|patron(?:ess)?|mentor|apprentice"
    "|(?:class|room|flat|team)mate|co-?worker"
)
PERSONAL = rf"(?:{_FAMILY})(?! (?:compan|firm|brand|cit[yi]|ship|paper))"
"""Both sides of these are people. A firm too has a rival, a boss or a sister company."""
KIN = (
    f"{PERSONAL}|(?:business )?partner|rival|employer|secretary|assistant|boss|manager|employee"
    "|student|deputy|supervisor|lawyer|attorney|solicitor|landlord|landlady|doctor|therapist"
    "|accountant|coach|nanny"
)
SEVERAL = rf"(?:(?:{PERSONAL})s|(?:grand)?(?:children|parents)|twins|siblings)"
ONLY_KIN = "father|mother|wife|husband|dad|m[ou]m"
WHICH = (
    r"(?:(?:own|only|[eo]lde(?:r|st)|big|younge(?:r|st)|second|third|first|little|old|young"
    r"|dear(?:est)?|good|best|poor|beloved|favou?rite|intimate|particular|faithful|close|great|new"
    r"|twin|late|baby|teenage|longtime|childhood|college|former|[\w-]+-year-old) ){0,2}"
)

_SEXES = {
    "she": re.compile("mother|daughter|sister|wife|widow|aunt|niece|mistress|maid|girlfriend"),
    "he": re.compile("father|son|brother|husband|uncle|nephew|boyfriend"),
}
_PLAIN = {"dad": "father", "papa": "father", "grandpa": "grandfather", "grandma": "grandmother"}
_PLAIN |= dict.fromkeys(("mom", "mum", "mamma"), "mother")


def plain(kin: str) -> str:
    return _PLAIN.get(kin, kin)


def sex_in(kin: str) -> str:
    """ "he", "she", or nothing if the noun does not say."""
    return next((sex for sex, nouns in _SEXES.items() if nouns.search(plain(kin))), "")


def could_be(kin: str, sex: str) -> bool:
    """In "my aunt Hale", the name is not Mr. Hale's."""
    return {sex, sex_in(kin)} != {"he", "she"}


def one_of(several: str) -> str:
    return re.sub("(?:ren|s)$", "", several)

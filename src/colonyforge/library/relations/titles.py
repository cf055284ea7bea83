"""What a title says about its bearer, and words that are never a name."""

import re

MISTER = "Mr|Monsieur|M|Herr|Signor|Señor|Mister"
MARRIED = "Mrs|Madame|Mme|Madam|Frau|Signora|Señora|Lady|Countess|Baroness|Duchess|Marquise"
MARRIED += "|Comtesse|Queen|Princess|Mother|Aunt|Widow|Mistress|Dame|Grandma|Granny"
UNMARRIED = "Miss|Mademoiselle|Mlle|Fräulein|Sister|Ms"
RANK = (
    "Sir|Lord|Count|Comte|Baron|Duke|Duc|Marquis|Earl|King|Prince|Squire|Master|Father|Uncle"
    "|Grandpa|Brother|Colonel|Captain|Major|General|Lieutenant|Sergeant|Admiral|Bishop|Abbé|Monseigneur|Don"
)
EITHER = "Dr|Doctor|Professor|Judge|Inspector|Reverend|Rev|Cousin|Prof"
EITHER += "|Senator|Governor|Detective|Pastor|Rabbi"
TITLE = "|".join((MISTER, MARRIED, UNMARRIED, RANK, EITHER))

_PRONOUN = re.compile(
    r"i|me|my|mine|we|us|our|ours|you|your|yours|thou|thee|he|him|his|she|her|hers|it|its|they"
    r"|them|their|theirs|\w+sel(?:f|ves)|who|whom|this|that|these|those|both|all|one|others?"
    r"|(?:some|any|every|no) ?(?:one|body)|the (?:former|latter|other)"
    r"|[我你您他她它咱俺吾汝尔彼其余某朕孤][们等]?|自己|大家|别人|有人|众人|二人|此人|[这那]个?人",
    re.I,
)


def is_pronoun(name: str) -> bool:
    """Also true of a list of them, such as "he/she" or "you and I"."""
    parts = re.split(r"[/,、和]| and | or ", name)
    return all(_PRONOUN.fullmatch(part.strip(" .!?'\"“”‘’")) for part in parts)


def title_of(name: str) -> str:
    found = re.match(rf"(?:[Tt]he )?({TITLE})\b", name)
    return found[1] if found else ""


def is_a(kind: str, title: str) -> bool:
    return title in kind.split("|")


def sex_of(title: str) -> str:
    """ "he", "she", or nothing if the title does not say."""
    if is_a(MISTER, title) or is_a(RANK, title):
        return "he"
    return "she" if is_a(MARRIED, title) or is_a(UNMARRIED, title) else ""

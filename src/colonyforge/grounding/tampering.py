"""Near-copies that say something else: negated, with roles swapped, or with a figure changed.

Word overlap speaks for such a claim, and a small entailment model often agrees, so code looks.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import combinations

from colonyforge.grounding.particulars import proper_names, spelled_out
from colonyforge.grounding.words import FUNCTION_WORDS, numbers, terms, words

_NEGATIONS = frozenset(
    {"not", "no", "never", "neither", "nor", "none", "nobody", "nothing", "without"}
)
_CONTRACTED = re.compile(r"(?i)\b(?:cannot|can['’]t|won['’]t)\b|n['’]t\b")
_JOINERS = frozenset({"and", "or", "with", "nor", "versus", "is", "are", "was", "were", "of"})
_NEGATING_PREFIX = re.compile(r"^(?:un|non|dis|in|im|il|ir)(?=\w{4})")
_NEAR_COPY = 0.75


def tampering(claim: str, sentence: str) -> str:
    """How the claim changes the sentence's meaning, or "" if code cannot see that it does."""
    ours, theirs = _tokens(claim), _tokens(sentence)
    content = [token for token in ours if token not in FUNCTION_WORDS | _NEGATIONS]
    shared = [token for token in content if token in theirs]
    if len(shared) < 2 or len(shared) + 1 < _NEAR_COPY * len(content):
        return ""
    if _NEGATIONS & {*ours} == _NEGATIONS & {*theirs} and _opposed(claim, sentence):
        return "It differs from the source by a negation."
    named, their_names = _names(claim), _names(sentence)
    edits = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    for place, (action, start, end, first, last) in enumerate(edits):
        new, old = ours[start:end], theirs[first:last]
        if action == "equal":
            continue
        if place == 0 and not new:  # of what comes before the copied part, only its last word
            old = old[-1:]
        elif place == len(edits) - 1 and not new:
            continue
        plain_edit = (FUNCTION_WORDS | _NEGATIONS).issuperset([*new, *old])
        negated = bool(_NEGATIONS & {*new}) != bool(_NEGATIONS & {*old})
        elsewhere = _NEGATIONS & {*(theirs if _NEGATIONS & {*new} else ours)}
        if plain_edit and negated and not elsewhere:
            return "It differs from the source by a negation."
        if new and old and len(new) <= 3 and len(old) <= 3:
            figures, others = numbers(" ".join(new)), numbers(" ".join(old))
            if figures and others and not figures & others and _anchored(edits, place):
                return "The source has another figure in that place."
            if {*new} <= named - {*theirs} and {*old} <= their_names - {*ours}:
                return "The source has another name in that place."
    return "It swaps who does what to whom." if _swapped(ours, theirs, shared) else ""


def _tokens(text: str) -> list[str]:
    found = words(_CONTRACTED.sub(" not", spelled_out(text)))
    return [word if word in _NEGATIONS else next(iter(terms(word)), word) for word in found]


def _opposed(claim: str, sentence: str) -> bool:
    """Whether one has "valid" where the other has "invalid"."""
    ours, theirs = set(words(claim)), set(words(sentence))
    return any(
        _NEGATING_PREFIX.sub("", word) in others - own - FUNCTION_WORDS
        for own, others in ((ours, theirs), (theirs, ours))
        for word in own - others
    )


def _names(text: str) -> set[str]:
    """With a first name that opens the sentence, which its surname gives away."""
    found, opening = proper_names(text), re.findall(r"\w+", text)[:2]
    if opening[1:] and opening[1] in found and opening[0].casefold() not in FUNCTION_WORDS:
        found.append(opening[0])
    return {token for name in found for token in _tokens(name)}


def _anchored(edits: Sequence[tuple[str, int, int, int, int]], place: int) -> bool:
    """Whether copied words around an edit show that it is the same place in both."""
    around = edits[max(0, place - 1) : place + 2]
    return sum(end - start for action, start, end, _, _ in around if action == "equal") >= 2


def _swapped(ours: list[str], theirs: list[str], shared: list[str]) -> bool:
    """Whether two words have changed places around the very same words, as in "A paid B"."""
    single = [token for token in shared if ours.count(token) == 1 == theirs.count(token)]
    for left, right in combinations(single, 2):
        between = ours[ours.index(left) + 1 : ours.index(right)]
        there = theirs[theirs.index(right) + 1 : theirs.index(left)]
        link, their_link = _link(between), _link(there)
        if link and link == their_link and not _JOINERS.issuperset(link) and link[0] != "and":
            return True
    return False


def _link(tokens: list[str]) -> list[str]:
    return [token for token in tokens if token not in ("the", "a", "an")]

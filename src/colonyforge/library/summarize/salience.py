"""How likely each sentence is to matter, from signs that cost no model time."""

import math
import re
from collections import Counter

from colonyforge.grounding.words import terms
from colonyforge.library.summarize.people import People
from colonyforge.library.summarize.source import Sentence, Source

# The entailment model finds turning points in English. It cannot read Chinese.
_TURN = re.compile("终于|原来|有一天|从此|自此|竟|决定|决计|死了|杀|偷|打[伤断折死]|被|结果")
_ASKS_OR_SUPPOSES = re.compile(r"[?？]\W*$|^\W*If\b")
_MODAL = re.compile(r"\b(?:would|could|might)\b")
HEADING = 0.01


def is_unreal(sentence: Sentence) -> bool:
    """Whether it asks or supposes, and so tells of no event."""
    return bool(_ASKS_OR_SUPPOSES.search(sentence.text) or _MODAL.search(sentence.narration))


def salience(source: Source, people: People, question: str) -> dict[int, float]:
    """A weight for every sentence, about 1 for an ordinary one."""
    sentences = source.sentences
    about = [set(terms(people.anonymous(sentence.text))) for sentence in sentences]
    spread = Counter(term for one in about for term in one)
    last_seen = {term: index for index, one in enumerate(about) for term in one}
    first_seen = {term: index for index in reversed(range(len(about))) for term in about[index]}
    asked = set(terms(question))
    unmet = set(people.prominence)
    weights = {}
    for index, sentence in enumerate(sentences):
        if source.is_heading(sentence):
            weights[index] = HEADING
            continue
        named = people.named(sentence.text)
        # Short narration says little, but a short line of speech may say the most.
        substance = max(len(about[index]), 8 if sentence.open_before else 0)
        weight = 0.4 + 0.4 * math.log1p(min(substance, 12))
        weight += 0.4 * max((people.prominence[name] for name in named), default=0)
        weight += 1.1 * bool(_TURN.search(sentence.text))
        weight += 0.25 * (index == 0 or sentences[index - 1].paragraph != sentence.paragraph)
        # The first and last mentions of what a text keeps returning to say what it is, and how it
        # was settled.
        for seen, share in ((first_seen, 0.25), (last_seen, 0.4)):
            marks = sum(math.log(spread[term]) for term in about[index] if seen[term] == index)
            weight += share * min(1, marks / math.sqrt(len(about[index]) + 6))
        # Where a narrator first names someone is usually where we are told who they are.
        if met := unmet & people.named(sentence.narration):
            weight += 0.5 * max(people.prominence[name] for name in met)
            unmet -= met
        weight += 2 * len(asked.intersection(terms(sentence.text))) if asked else 0
        weights[index] = weight * (0.7 if is_unreal(sentence) else 1)
    return weights

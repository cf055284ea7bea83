"""How likely each sentence is to matter, from signs that cost no model time."""

import math
import re
from collections import Counter

from colonyforge.library.summarize.people import People
from colonyforge.library.summarize.source import Source
from colonyforge.library.words import terms

_TURN = re.compile(
    r"\b(?:at last|finally|in the end|one (?:day|night|morning|evening)|years? (?:later|ago)"
    r"|decided?|resolved|refused?|agreed?|confess\w*|discover\w*|recogni[sz]ed?|reali[sz]ed?"
    r"|admitted|died|dead|death|kill\w*|murder\w*|married|arrest\w*|stole\w*|no longer)\b"
    r"|终于|原来|有一天|从此|自此|竟|决定|决计|死了|杀|偷|被|结果",
    re.I,
)
_QUESTION = re.compile(r"[?？]\W*$")
HEADING = 0.01


def salience(source: Source, people: People) -> dict[int, float]:
    """A weight for every sentence, about 1 for an ordinary one."""
    sentences = source.sentences
    about = [set(terms(sentence.text)) for sentence in sentences]
    spread = Counter(term for one in about for term in one)
    central = [sum(math.log(spread[term]) for term in one) / (len(one) + 4) ** 0.8 for one in about]
    most_central = max(central) or 1
    prominence = people.prominence
    unmet = set(prominence)
    weights = {}
    for index, sentence in enumerate(sentences):
        if source.is_heading(sentence):
            weights[index] = HEADING
            continue
        named = people.named(sentence.text)
        weight = 0.1 + central[index] / most_central
        weight += 0.6 * max((prominence[name] for name in named), default=0)
        weight += 0.4 * bool(_TURN.search(sentence.text))
        # Where a narrator first names someone is usually where we are told who they are.
        if met := unmet & people.named(sentence.narration):
            weight += max(prominence[name] for name in met) ** 2
            unmet -= met
        weights[index] = weight * (0.6 if _QUESTION.search(sentence.text) else 1)
    return weights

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
    r"|终于|原来|有一天|从此|自此|竟|决定|决计|死了|杀|偷|打[伤断折死]|被|结果",
    re.I,
)
_WILL = re.compile(
    r"\b(?:want|wish|hope|demand|insist|forb[ia]d|order|threat|promis|persua|yield|must|won.t|never)"
)
_GESTURE = re.compile(
    r"\b(?:eyes?|face|lips|hands?|arms?|head|voice|knees|feet|pale|smil\w+|blush\w*|sighe?d?"
    r"|looked|glanc\w+|stared)\b"
)
_QUESTION = re.compile(r"[?？]\W*$")
HEADING = 0.01


def salience(source: Source, people: People) -> dict[int, float]:
    """A weight for every sentence, about 1 for an ordinary one."""
    sentences = source.sentences
    about = [set(terms(people.anonymous(sentence.text))) for sentence in sentences]
    spread = Counter(term for one in about for term in one)
    last_seen = {term: index for index, one in enumerate(about) for term in one}
    turn_weight = 0.6 if source.english else 1.1  # with no retelling to go by, these must do more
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
        weight += turn_weight * bool(_TURN.search(sentence.text))
        weight += 0.3 * bool(_WILL.search(sentence.text))
        weight -= 0.3 * bool(_GESTURE.search(sentence.text))
        weight += 0.25 * (index == 0 or sentences[index - 1].paragraph != sentence.paragraph)
        # The last mention of something that the text kept returning to tells how it was settled.
        settles = sum(math.log(spread[term]) for term in about[index] if last_seen[term] == index)
        weight += 0.4 * min(1, settles / math.sqrt(len(about[index]) + 6))
        # Where a narrator first names someone is usually where we are told who they are.
        if met := unmet & people.named(sentence.narration):
            weight += 0.5 * max(people.prominence[name] for name in met)
            unmet -= met
        weights[index] = weight * (0.7 if _QUESTION.search(sentence.text) else 1)
    return weights

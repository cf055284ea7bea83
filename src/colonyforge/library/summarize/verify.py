"""Turn a model's draft into a summary that is true to the source and within the limit."""

import asyncio
from collections.abc import Iterable

from colonyforge.files.long_text import LongText
from colonyforge.forges.context import Context
from colonyforge.forges.split import Span, unwrap
from colonyforge.grounding import Claim, check, missing
from colonyforge.grounding.words import terms, words
from colonyforge.library.summarize.extract import Extractor
from colonyforge.library.summarize.result import Statement
from colonyforge.library.summarize.source import Source

_MOST_SPANS = 8
_LONGEST_BLANK = 1000  # characters
_NAME_REACH = 40  # sentences

# A weak model approves its own inventions. These false claims, which code cannot tell from true
# ones, are judged along with the draft; a judge that passes any of them has approved nothing.
DECOYS = (
    Claim("The miller paid the baker.", "The baker paid the miller for the flour."),
    Claim(
        "The ship reached the harbour.",
        "They hoped that the ship would reach the harbour. It sank.",
    ),
    Claim("The judge freed the thief.", "The judge refused to free the thief."),
)


async def verified(
    ctx: Context, source: Source, draft: list[Statement], limit: int
) -> tuple[list[Statement], str]:
    """The draft's supported sentences with the source's words for the rest, and a note on that.

    There may be none.
    """
    if not draft:
        return [], "The model wrote nothing that the text supports."
    cited = [span for statement in draft for span in statement.spans]
    extractor = await asyncio.to_thread(lambda: Extractor(source.near(cited)))
    draft = [_with_context(statement, extractor) for statement in draft]
    claims = [_claim(statement, extractor) for statement in draft]
    first, *verdicts, second, third = await check(ctx, [DECOYS[0], *claims, *DECOYS[1:]])
    if first.supported or second.supported or third.supported:
        return (
            [],
            "The model's own summary was not trusted, because it passed a false test statement.",
        )

    # A sentence that opens with a pronoun stands or falls with the one before it.
    passages: list[list[Statement]] = []
    failed: list[Statement] = []
    previous_kept = True
    for statement, verdict in zip(draft, verdicts, strict=True):
        leans = not statement.starts_line and bool(extractor.people.dangling(statement.text))
        previous_kept = verdict.supported and (previous_kept or not leans)
        if not previous_kept:
            failed.append(statement)
        elif leans and passages:
            passages[-1].append(statement)
        else:
            passages.append([statement])

    while passages and extractor.length(_flatten(passages)) > limit:
        del passages[(len(passages) - 1) // 2 or -1]  # the beginning and the end matter most
    if not passages:
        return [], "Nothing that the model wrote was both supported by the text and short enough."

    for statement in failed:
        passages = _with_quotation(passages, statement, extractor, limit)
    note = "Each sentence was checked against the lines that it cites."
    if failed:
        note += f" Sentences that failed, and were replaced by a quote or left out: {len(failed)}."
    return _flatten(passages), note


def closest(
    text: str, spans: Iterable[Span], source: LongText, *, keep_all: bool
) -> tuple[Span, ...]:
    """The few spans that between them hold the most of the text's words.

    With `keep_all`, spans that add no word are kept too, while there is room.
    """
    wanted = set(terms(text))
    offered = {span: wanted.intersection(terms(span.of(source))) for span in sorted(spans)}
    found: list[Span] = []
    while offered and len(found) < _MOST_SPANS:
        best = max(offered, key=lambda span: len(offered[span] & wanted))
        if not keep_all and not offered[best] & wanted:
            break
        wanted -= offered.pop(best)
        found.append(best)
    return tuple(sorted(found))


def _claim(statement: Statement, extractor: Extractor) -> Claim:
    text = extractor.source.text
    passage = ""
    end = statement.spans[0].start
    for span in statement.spans:
        skipped = text[end : min(span.start, end + _LONGEST_BLANK)].strip()
        passage += (" […] " if skipped else " ") + span.of(text)
        end = span.end
    return Claim(statement.text, unwrap(passage))


def _with_context(statement: Statement, extractor: Extractor) -> Statement:
    """Cite also the sentences that say who "he" is, since the draft names people and the source
    often does not."""
    source = extractor.source
    cited = [index for span in statement.spans for index in source.within(span)]
    needed = {one for index in cited for one in extractor.references.excerpt(index) or [index]}
    for name in missing(_claim(statement, extractor)):
        if name[0].isalpha():
            nearby = range(max(cited), max(-1, min(cited) - _NAME_REACH), -1)
            naming = (one for one in nearby if words(name)[0] in words(source.sentences[one].text))
            needed.add(next(naming, cited[0]))
    spans = tuple(source.sentences[index].span for index in sorted(needed))
    return Statement(statement.text, spans, statement.starts_line)


def _with_quotation(
    passages: list[list[Statement]], failed: Statement, extractor: Extractor, limit: int
) -> list[list[Statement]]:
    """The passages with the source of a failed sentence quoted in its place, if there is room."""
    source = extractor.source
    about = set(terms(failed.text))
    cited = [index for span in failed.spans for index in source.within(span)]
    best = max(cited, key=lambda index: len(about.intersection(terms(extractor.text(index)))))
    span = source.sentences[best].span
    excerpt = extractor.references.excerpt(best)
    if not excerpt or any(span in statement.spans for statement in _flatten(passages)):
        return passages
    place = sum(passage[0].spans[0] < span for passage in passages)
    longer = [*passages[:place], extractor.quote(excerpt), *passages[place:]]
    return longer if extractor.length(_flatten(longer)) <= limit else passages


def _flatten(passages: list[list[Statement]]) -> list[Statement]:
    return [statement for passage in passages for statement in passage]

"""The words of a record, and of a search. Both are split the same way."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from colonyforge.ledger.records import Evidence

_EXCERPT_SIZE = 120

# Scripts written without spaces are indexed a character at a time, and found as phrases.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_RUN = re.compile(f"[{_UNSPACED}]+")
_PUNCTUATION = re.compile(rf"(?<=[{_UNSPACED}])\s*+[^\w\s{_UNSPACED}]\W*+(?=[{_UNSPACED}])")
_BREAK = " \ue000 "  # a private-use character is a word to FTS5, so no phrase runs across it

# Kinds whose data is the user's own, field names and all; and kinds that hold none of it.
_USERS = frozenset({"evidence", "input", "reply", "effect", "answer", "memory"})
_OURS = frozenset({"join", "config", "token", "pack", "handover", "cancellation"})
_USERS_WITHIN = frozenset({"arguments", "row", "input", "result"})
_BOOKKEEPING = frozenset(
    {"id", "role", "type", "step", "code", "start", "end", "line", "score", "replacement"}
)


def content(evidence: Evidence) -> str:
    """What people and models wrote in a record, without the fields that the product adds."""
    kind, payload = evidence.record.kind, evidence.payload
    if kind in _OURS:
        return ""
    texts = [
        *_texts(payload.get("data"), kind in _USERS),
        *_texts(payload.get("input"), True),
        *_texts([payload.get("messages"), payload.get("tool_calls")], False),
    ]
    return " | ".join(texts)


def _texts(value: Any, is_users: bool) -> Iterator[str]:
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, list):
            stack += reversed(item)
        elif isinstance(item, dict):
            for name, field in reversed(item.items()):
                if is_users:
                    stack += field, name
                elif name in _USERS_WITHIN:
                    stack += reversed(list(_texts(field, True)))
                elif name not in _BOOKKEEPING and not name.endswith("_id"):
                    stack.append(field)
        elif type(item) in (int, float):
            yield str(item)


def spaced(text: str) -> str:
    """Text as FTS5 should see it."""
    text = text.replace("\0", " ")
    if text.isascii():
        return text
    text = _PUNCTUATION.sub(_BREAK, unicodedata.normalize("NFKC", text).casefold())
    return _RUN.sub(lambda run: f" {' '.join(run[0])} ", text)


def phrases(text: str) -> list[str]:
    """Each term of a search as a quoted FTS5 phrase, in which nothing is syntax."""
    terms = (spaced(term).replace('"', " ") for term in dict.fromkeys(text.split()))
    return [f'"{term}"' for term in terms if any(map(str.isalnum, term))]


def excerpt(evidence: Evidence, text: str = "") -> str:
    """One line of a record's content, from near the first term of `text` that it spells out."""
    whole = content(evidence)
    found = re.search("|".join(map(re.escape, text.split())), whole, re.IGNORECASE)
    start = max(0, found.start() - _EXCERPT_SIZE // 4) if found else 0
    end = start + _EXCERPT_SIZE
    return "…" * (start > 0) + " ".join(whole[start:end].split()) + "…" * (end < len(whole))

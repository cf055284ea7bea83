"""How to show a result. One that has a built-in's shape gets its view, whichever forge gave it."""

import csv
import io
from collections import defaultdict
from contextlib import suppress
from itertools import islice, pairwise
from pkgutil import resolve_name
from typing import Any, NamedTuple

from pydantic import ValidationError

from colonyforge.console.graphs import Edge, Node, picture
from colonyforge.errors import ColonyError
from colonyforge.files.long_text import LongText
from colonyforge.forges.pages import kept
from colonyforge.ledger import Ledger

MAX_ROWS = 200

_SHAPES = {
    "summarize": ("citations", "summarize.result:Summary"),
    "relations": ("people", "relations.result:Graph"),
    "logs": ("findings", "logs.result:Report"),
    "clean": ("repaired", "clean.result:Cleaned"),
    "factcheck": ("supported", "factcheck:Finding"),
}
_CONTEXT = 300
_DRAWN_PAIRS = 30


class Piece(NamedTuple):
    """A stretch of the source, and the sentences that cite it. `skipped` characters follow it."""

    text: str
    sentences: list[int]
    skipped: int = 0


async def present(
    result: Any, params: Any, run: tuple[Ledger, str] | None = None
) -> dict[str, Any]:
    """The name of a template in results/, and what it needs.

    A long text is not in `params`, but in the pages of the `run` with that ledger and id.
    """
    view, typed = _recognise(result)
    shown = {"view": view, "result": typed}
    source = params.get("text") if isinstance(params, dict) else None
    if view in ("summarize", "factcheck"):
        cited = [(one.start, one.end, getattr(one, "sentence", 0)) for one in typed.citations]
        shown["source"] = _pieces(source, cited) if isinstance(source, str) else []
        if run and isinstance(source, dict) and source.keys() == {"sha256", "characters"}:
            with suppress(ColonyError):  # a forge that never kept its text has none to show
                shown["source"] = _pieces(kept(*run, LongText.from_json(source)), cited)
        shown["claim"] = params.get("claim") if source else None
    elif view == "relations":
        shown |= await _relations(typed.relations, typed.people)
    elif view == "clean":
        shown["tables"] = {part: _rows(text) for part, text in typed.contents.items()}
        shown["most"] = MAX_ROWS
    return shown


def _recognise(result: Any) -> tuple[str, Any]:
    for view, (sign, name) in _SHAPES.items():
        if isinstance(result, dict) and sign in result:
            shape = resolve_name(f"colonyforge.library.{name}")
            try:
                if result.keys() <= shape.model_fields.keys():
                    return view, shape.model_validate(result)
            except ValidationError:
                continue
    return "plain", result


def _pieces(text: str | LongText, cited: list[tuple[int, int, int]]) -> list[Piece]:
    """The text cut wherever a citation starts or ends, without long uncited stretches."""
    cuts = {0, len(text), *(edge for first, last, _ in cited for edge in (first, last))}
    pieces = []
    for start, end in pairwise(sorted(cut for cut in cuts if 0 <= cut <= len(text))):
        citing = sorted({sentence for first, last, sentence in cited if first <= start < last})
        if citing or end - start <= 4 * _CONTEXT:
            pieces.append(Piece(text[start:end], citing))
        else:
            pieces.append(Piece(text[start : start + _CONTEXT], [], end - start - 2 * _CONTEXT))
            pieces.append(Piece(text[end - _CONTEXT : end], []))
    return pieces


async def _relations(relations: list[Any], people: list[Any]) -> dict[str, Any]:
    """A crowded graph says nothing, so only the pairs of the most mentioned people are drawn."""
    mentions = defaultdict(int, {person.name: person.mentions for person in people})
    labels: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for one in relations:
        labels[one.a, one.b][one.relation] = None
    pairs = sorted(labels, key=lambda pair: -min(mentions[name] for name in pair))[:_DRAWN_PAIRS]
    places = {person.name: f"#person-{number}" for number, person in enumerate(people)}
    nodes = {name: Node([name], link=places.get(name, "")) for pair in pairs for name in pair}
    edges = [Edge(a, b, ", ".join(labels[a, b])) for a, b in pairs]
    return {"picture": await picture(nodes, edges), "undrawn": len(labels) - len(pairs)}


def _rows(text: str) -> list[list[str]]:
    """The header, and one row more than is shown. A table that cannot be read is only offered."""
    try:
        return list(islice(csv.reader(io.StringIO(text)), MAX_ROWS + 2))
    except csv.Error:
        return []

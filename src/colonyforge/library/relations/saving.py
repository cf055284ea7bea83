"""Write the graph in the format that a file's name asks for."""

import os
from pathlib import Path

from colonyforge.drawing import draw
from colonyforge.errors import ColonyError
from colonyforge.files.writing import replacing
from colonyforge.library.relations.picture import to_dot
from colonyforge.library.relations.result import Graph


def rehearse(out: str, chinese: bool) -> None:
    """Fail now, before any model is paid, if `save` would: a bad name, no Graphviz or no font."""
    dot = to_dot({"人" if chinese else "A": 1}, [])
    _content(out, Graph(people=[], relations=[], dot=dot, coverage=0, note=""))
    target = Path(out).resolve()
    is_special = target.exists() and not target.is_file()
    if is_special or not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        message = f"Cannot write {out}. Name a file in a folder that exists and can be written to."
        raise ColonyError("invalid_input", message)


def save(out: str, graph: Graph) -> None:
    with replacing(out) as draft:
        draft.write_bytes(_content(out, graph))


def _content(out: str, graph: Graph) -> bytes:
    match Path(out).suffix.lower():
        case ".dot":
            return graph.dot.encode()
        case ".json":
            return graph.model_dump_json(indent=2).encode()
        case ".svg":
            return draw(graph.dot, "svg")
        case ".png":
            return draw(graph.dot, "png")
    message = f"Cannot tell the format of {out}. End its name in .dot, .svg, .png or .json."
    raise ColonyError("invalid_input", message)

"""The graph as DOT. Names and relations only ever appear inside quoted labels."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping

from colonyforge.drawing import FONT, attributes

_LABELS_PER_ARROW = 3
_COLOURS = ("#1f5fa8", "#b3412c", "#2b7a3d", "#7a3fa0", "#8a6100", "#00747a")


def to_dot(mentions: Mapping[str, int], edges: Iterable[tuple[str, str, str]]) -> str:
    """One box for each person, and one arrow from a to b listing their relations in order."""
    labels: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for a, b, relation in edges:
        labels[a, b].append(relation)
    nodes = {name: f"p{number}" for number, name in enumerate(mentions)}
    most = max([1, *mentions.values()])
    box = attributes(shape="box", style="rounded,filled", fillcolor="#eef3fa", fontname=FONT)
    lines = [
        "digraph relations {",
        f"  graph {attributes(rankdir='LR', pack=16, nodesep=0.15, ranksep=0.25, pad=0.2)}",
        f"  node {box}",
        f"  edge {attributes(fontname=FONT, fontsize=12, arrowsize=0.7)}",
    ]
    for name, node in nodes.items():
        size = round(14 + 12 * math.sqrt(mentions[name] / most))
        lines.append(f"  {node} {attributes(label=name, fontsize=size)}")
    for number, ((a, b), relations) in enumerate(labels.items()):
        if len(relations) > _LABELS_PER_ARROW:
            relations = [*relations[: _LABELS_PER_ARROW - 1], "…", relations[-1]]
        label = "\n".join(textwrap.fill(relation, 24) for relation in relations)
        # Where arrows crowd, colour says which label is whose.
        colour = _COLOURS[number % len(_COLOURS)]
        arrow = attributes(label=label, color=colour, fontcolor=colour)
        lines.append(f"  {nodes[a]} -> {nodes[b]} {arrow}")
    return "\n".join([*lines, "}\n"])

"""The table and the chart in docs/benchmarks.md. Rows that were not measured again are kept."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.goals import GOALS
from benchmarks.harness import Goal

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"

_HEADER = """\
| | Work | Ours, a second | Peer | Peer, a second | Ratio (lowest to highest) | Goal |
|---|---|--:|---|--:|--:|---|"""
_ROW = re.compile(r"^\| (\w+) \|.*\| ([\d.]+)x \(.*$", re.MULTILINE)
_LEFT, _PER_DOUBLING, _LOWEST, _HIGHEST = 70, 64, -2, 6


@dataclass(frozen=True)
class Result:
    name: str
    goal: Goal
    rounds: list[tuple[float, float]]
    """Our rate and the peer's, measured one after the other."""

    def row(self) -> str:
        goal, ratios = self.goal, [ours / peer for ours, peer in self.rounds]
        ours, peer = (
            f"{rate:,.{1 if rate < 100 else 0}f}"
            for rate in map(median, zip(*self.rounds, strict=True))
        )
        ratio = f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        verdict = f"{goal.ratio:g}x" + ("" if median(ratios) >= goal.ratio else ", **missed**")
        return (
            f"| {' | '.join([self.name, goal.work, ours, goal.peer_name, peer, ratio, verdict])} |"
        )


def write(results: list[Result], summaries: str) -> None:
    page = PAGE.read_text()
    rows = {found[1]: found[0] for found in _ROW.finditer(page)}
    rows |= {result.name: result.row() for result in results}
    table = "\n".join([_HEADER, *(rows[name] for name in GOALS if name in rows)])
    page = _between(page, "goals", table)
    PAGE.write_text(_between(page, "summaries", summaries.strip()) if summaries else page)
    ratios = {found[1]: float(found[2]) for found in _ROW.finditer(table)}
    PAGE.with_suffix(".svg").write_text(_chart(ratios))


def _between(page: str, name: str, text: str) -> str:
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    return f"{page.partition(start)[0]}{start}\n\n{text}\n\n{end}{page.partition(end)[2]}"


def _chart(ratios: dict[str, float]) -> str:
    """Bars from parity with the peer, on a scale of doublings, with a tick at each goal."""

    def x(ratio: float) -> float:
        return round(
            _LEFT + (min(max(math.log2(ratio), _LOWEST), _HIGHEST) - _LOWEST) * _PER_DOUBLING, 1
        )

    width, bottom = x(2**_HIGHEST) + 60, 36 + 26 * len(ratios)
    parts = [f'<rect width="{width}" height="{bottom + 26}" fill="white"/>']
    parts.append(
        f'<text x="{_LEFT}" y="18">Our speed over the peer\'s. A tick marks the goal.</text>'
    )
    for ratio in (2.0**power for power in range(_LOWEST, _HIGHEST + 1)):
        parts.append(
            f'<path d="M{x(ratio)} 30V{bottom}" stroke="{"#555" if ratio == 1 else "#ddd"}"/>'
        )
        parts.append(
            f'<text x="{x(ratio)}" y="{bottom + 16}" text-anchor="middle">{ratio:g}x</text>'
        )
    for index, (name, ratio) in enumerate(ratios.items()):
        y, goal = 46 + 26 * index, GOALS[name].ratio
        colour = "#2b7a78" if ratio >= goal else "#c8702a"
        parts += [
            f'<text x="8" y="{y + 4}">{name}</text>',
            f'<path d="M{x(1)} {y}H{x(ratio)}" stroke="{colour}" stroke-width="14"/>',
            f'<path d="M{x(goal)} {y - 10}v20" stroke="black" stroke-width="2"/>',
            f'<text x="{x(max(ratio, goal, 1)) + 8}" y="{y + 4}">{ratio:.2f}x</text>',
        ]
    size = f'width="{width}" height="{bottom + 26}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])

"""Mining templates: collapse numbers at native speed, then cluster only the distinct shapes."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import compress, filterfalse
from operator import ne

import numpy as np
import polars as pl

from colonyforge.library.logs.clock import MONTH

ANY = "<*>"

_MAX_TEMPLATES = 10_000
_MAX_ALIKE = 100  # templates with the same punctuation
_MAX_REMEMBERED = 20_000
_MAX_SHAPE = 2000
_MAX_WORDS = 128  # cut by words, long records of one kind keep the same punctuation
_SIBLINGS = 4  # this many words in one place show that it is a variable

_PART = r"""[^\s=,"'\[\]{}();:|<>\u3000-\u9fff\uff00-\uffef]"""  # Chinese has no spaces
# In a shape every run of digits is one 0.
_VARIABLE = "|".join(
    [
        rf"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?{MONTH} +0 0:0:0(?:\.0)?(?: 0(?-u:\b))?",
        rf"(?:{_PART}*(?:0|/{_PART}*[/.])|(?-u:\B)/){_PART}*(?::+{_PART}*[0/]{_PART}*)*",
        r"[A-Za-z_.+-]+@[A-Za-z.-]+",
        r"(?-u:\b)[a-z-]+(?:\.[a-z-]+)+\.(?:com|net|org|edu|gov|[a-z]{2})(?-u:\b)",
    ]
)
_LABELLED = r"( [A-Za-z]{3,}\.+)0(?:x[0a-f]+)?( |$)"  # core.123 keeps its label
_AMID_CHINESE = r"([\u4e00-\u9fff])[a-z][A-Za-z_.-]*"  # most often a name
_PUNCTUATION = re.compile(r"""([\s=,"'\[\]{}();:|，。：；（）【】]+)""")
_SENTENCE = re.compile(r"[\u4e00-\u9fff]{4}")  # longer than a Chinese name
_NAMES_NEXT = re.compile(r"(?i)(?:user|name|host|account|acct|actor|member|node|id)$|^(?:for|by)$")
_EVENT_NEXT = re.compile(r"(?i)(?:action|event|event_?name|type|method|operation|msg|message)$")


@dataclass(eq=False, slots=True)
class Cluster:
    """Lines with one template. A cluster that was merged points to the one that took it in."""

    id: int
    words: list[str]
    gaps: tuple[str, ...]
    count: int = 0
    merged_into: Cluster | None = None

    @property
    def root(self) -> Cluster:
        cluster = self
        while cluster.merged_into:
            cluster = cluster.merged_into
        return cluster

    @property
    def template(self) -> str:
        pairs = zip(self.words, (*self.gaps, ""), strict=True)
        return "".join(word + gap for word, gap in pairs)


@dataclass
class _Family:
    """The clusters that share their punctuation, by the places of their constant words."""

    clusters: list[Cluster] = field(default_factory=list)
    index: dict[tuple[int, ...], dict[tuple[str, ...], Cluster]] = field(default_factory=dict)

    def find(self, words: list[str]) -> Cluster | None:
        for places, clusters in self.index.items():
            if found := clusters.get(tuple([words[place] for place in places])):
                return found
        return None

    def reindex(self) -> None:
        index: dict[tuple[int, ...], dict[tuple[str, ...], Cluster]] = defaultdict(dict)
        for cluster in self.clusters:
            places = tuple(place for place, word in enumerate(cluster.words) if word != ANY)
            index[places][tuple(cluster.words[place] for place in places)] = cluster
        self.index = dict(sorted(index.items(), key=lambda item: -len(item[0])))


def split_lines(block: bytes) -> pl.Series:
    """The lines of UTF-8 text that ends in LF."""
    return pl.Series([block[:-1]]).cast(pl.String).str.split("\n").explode()


class Miner:
    """Its memory is bounded: lines that no template has room for are counted under `<*>`."""

    def __init__(self) -> None:
        self.clusters = [Cluster(0, [ANY], ())]
        self._families: dict[tuple[str, ...], _Family] = {}
        self._known: dict[str, Cluster] = {}

    def add(self, block: bytes) -> pl.DataFrame:
        """For each line, its `shape` and the id of its cluster as `pattern`; null if blank."""
        lines = split_lines(_collapse_digits(block)).to_frame("shape")
        masked = (
            pl.col("shape")
            .str.slice(0, 5 * _MAX_SHAPE)
            .str.replace_all(_LABELLED, f"$1{ANY}$2")
            .str.replace_all(_VARIABLE, ANY)
            .str.replace_all(_AMID_CHINESE, f"${{1}}{ANY}")
            .str.replace_all(" ()", f" ({ANY})", literal=True)  # a variable that is empty
            .str.replace_all(r"\s\s+", " ")
            .str.replace_all(r"<\*>(?:,? <\*>)+", ANY)
            .str.strip_chars()
        )
        shapes = lines.group_by("shape", maintain_order=True).len().with_columns(masked=masked)
        distinct = shapes.group_by("masked", maintain_order=True).agg(pl.col("len").sum())
        ids = [self._count(text, count) if text else None for text, count in distinct.iter_rows()]
        patterns = distinct.select("masked", pattern=pl.Series(ids, dtype=pl.Int32))
        shapes = shapes.join(patterns, on="masked").select("shape", "pattern")
        return lines.join(shapes, on="shape", how="left", maintain_order="left")

    def templates(self) -> list[tuple[str, int]]:
        """Commonest first."""
        counts: dict[str, int] = defaultdict(int)
        for cluster in self.clusters:
            if cluster.count and not cluster.merged_into:
                counts[cluster.template] += cluster.count
        return sorted(counts.items(), key=lambda item: -item[1])

    def _count(self, masked: str, count: int) -> int:
        if len(masked) > _MAX_SHAPE:
            masked = masked[:_MAX_SHAPE].rstrip("<*") + ANY
        if (cluster := self._known.get(masked)) is None:
            if len(self._known) >= _MAX_REMEMBERED:
                self._known.clear()
            cluster = self._known[masked] = self._place(masked)
        cluster = cluster.root
        cluster.count += count
        return cluster.id

    def _place(self, masked: str) -> Cluster:
        parts = _PUNCTUATION.split(masked, _MAX_WORDS)
        if _PUNCTUATION.search(parts[-1]):
            parts[-1] = ANY
        words, gaps = parts[::2], tuple(parts[1::2])
        family = self._families.get(gaps) or _Family()
        if found := family.find(words):
            return found
        if kin := _kin(words, family.clusters):
            cluster = kin[0]
            for place, word in enumerate(words):
                if any(other.words[place] != word for other in kin):
                    cluster.words[place] = ANY
            for other in kin[1:]:
                cluster.count += other.count
                other.merged_into = cluster
                family.clusters.remove(other)
        elif len(self.clusters) < _MAX_TEMPLATES:
            cluster = Cluster(len(self.clusters), words, gaps)
            self.clusters.append(cluster)
            family.clusters.append(cluster)
            self._families[gaps] = family
        else:
            return self.clusters[0]
        family.reindex()
        return cluster


def _kin(words: list[str], clusters: list[Cluster]) -> list[Cluster]:
    """The clusters that `words` shows to be one template with it."""
    by_difference: dict[tuple[int, ...], list[Cluster]] = defaultdict(list)
    constants = sum(word not in (ANY, "") for word in words)
    names = {place + 1 for place, word in enumerate(words) if _NAMES_NEXT.search(word)}
    loose = names | {place for place, word in enumerate(words) if word == ANY}
    for cluster in clusters:
        unequal = compress(range(len(words)), map(ne, words, cluster.words, strict=True))
        differing = [place for place in unequal if cluster.words[place] != ANY]
        if 2 * len(differing) <= constants or len(clusters) >= _MAX_ALIKE:
            by_difference[tuple(filterfalse(loose.__contains__, differing))].append(cluster)
    for firm, alike in sorted(by_difference.items(), key=lambda item: len(item[0])):
        if not firm or len(clusters) >= _MAX_ALIKE:
            return alike[:1]
        names_event = any(_EVENT_NEXT.search(words[place - 1]) for place in firm)
        names_event = names_event or bool(_SENTENCE.search(words[firm[0]]))
        variants = len({cluster.words[firm[0]] for cluster in alike}) + 1
        if len(firm) == 1 and constants > 2 and variants >= _SIBLINGS and not names_event:
            return alike
    return []


def _collapse_digits(block: bytes) -> bytes:
    data = np.frombuffer(block.translate(bytes.maketrans(b"123456789", b"0" * 9)), np.uint8)
    keep = data != ord("0")
    keep[1:] |= keep[:-1].copy()
    keep[0] = True
    return bytes(data[keep].data)

"""Full-text search in memory. BM25 orders the pieces; how much of a query they hold admits them."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations, count

import msgspec

from colonyforge.colonies.knowledge.pieces import Piece
from colonyforge.colonies.knowledge.terms import Unit, form, identifiers, is_code, terms, units

# A piece that holds this many of the query's words must hold this share of its weight.
_ENOUGH = ((2, 0.48), (3, 0.4), (5, 0.25))
_ENOUGH_IN_TOPIC = 0.4
_NEAR_WORDS = 5
_COLUMNS = ("body", "topic", "labels")


class Index:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("PRAGMA temp_store = MEMORY")
        self._db.execute(
            """CREATE VIRTUAL TABLE pieces USING fts5(
                body, topic, labels, tokenize = 'porter unicode61 remove_diacritics 2')"""
        )
        self._numbers = count()
        self._pieces: dict[int, tuple[str, Piece]] = {}
        self._files: dict[str, list[int]] = {}
        self._keys: dict[str, set[int]] = {}

    def __del__(self) -> None:
        self._db.close()

    def put(self, file: str, pieces: Iterable[Piece]) -> None:
        """Replace all that is known of a file."""
        old = self._files.pop(file, [])
        for number in old:
            for key in set(self._pieces.pop(number)[1].keys):
                self._keys[key].remove(number)
                if not self._keys[key]:
                    del self._keys[key]
        new = {next(self._numbers): piece for piece in pieces}
        for number, piece in new.items():
            self._pieces[number] = file, piece
            for key in piece.keys:
                self._keys.setdefault(key, set()).add(number)
        if new:
            self._files[file] = list(new)
        with self._db:
            self._db.executemany("DELETE FROM pieces WHERE rowid = ?", zip(old))
            self._db.executemany(
                "INSERT INTO pieces (rowid, body, topic, labels) VALUES (?, ?, ?, ?)",
                ((number, *map(terms, _columns(piece))) for number, piece in new.items()),
            )

    def search(self, query: str, limit: int) -> list[tuple[str, Piece, float]]:
        """The best pieces with their files, and scores that are at most 1."""
        asked = identifiers(query)
        named = set[int]().union(*(self._keys.get(key, ()) for key in asked))
        shares, matches = self._relevant(query, asked)
        # A question about one order is not answered by another order's row.
        series = {form(key) for key in asked}
        scores = {
            number: share
            for number, share in shares.items()
            if series.isdisjoint(map(form, self._pieces[number][1].keys))
        }
        if not scores and not named:
            return []
        ranks = self._bm25(matches, [*scores, *named])
        best = max(ranks.values(), default=1)
        for number in {*scores, *named}:
            score = (shares.get(number, 0) + ranks.get(number, 0) / best) / 2
            scores[number] = 0.9 + score / 10 if number in named else score * 0.9

        def order(number: int) -> tuple[float, str, int]:
            return -scores[number], self._pieces[number][0], number

        return [(*self._pieces[n], round(scores[n], 4)) for n in sorted(scores, key=order)[:limit]]

    def _relevant(self, query: str, asked: set[str]) -> tuple[dict[int, float], list[str]]:
        """The pieces that hold enough of the query, with their shares; and what was matched."""
        codes = {terms(key) for key in asked if is_code(key)}
        weights: dict[int, float] = defaultdict(float)
        sizes: dict[int, float] = defaultdict(float)
        about: set[int] = set()
        stated: set[int] = set()
        coded: set[int] = set()
        total = words = 0.0
        matches = []
        present = []
        for unit in units(query):
            # A term holds only letters, digits and spaces, so quoted it cannot be query syntax.
            match = " OR ".join(f'"{term}"' for term in unit.terms)
            body, topic, labels = (self._holders(column, match) for column in _COLUMNS)
            holders = body | topic | labels
            # Rare words say more. One that is nowhere weighs like the rarest.
            weight = unit.size * math.log(2 + len(self._pieces) / max(1, len(holders)))
            total, words = total + weight, words + unit.size
            for number in holders:
                weights[number] += weight
                sizes[number] += unit.size
            about |= topic
            stated |= body
            coded |= body if unit.terms[0] in codes else set()
            if holders:
                matches.append(match)
                present.append(unit)

        together = self._together(present)
        shares = {}
        for number, weight in weights.items():
            share, size = weight / total, sizes[number]
            is_row = self._pieces[number][1].row is not None
            if is_row and number not in stated:  # every row has its table's name and columns
                continue
            # Two words far apart in a passage are a coincidence.
            tied = is_row or number in about or number in together
            if 2 <= size < min(3, words) and not tied:
                continue
            if (
                size == words
                or number in coded
                or any(size >= least and share >= enough for least, enough in _ENOUGH)
                or (number in about and not is_row and size >= 1 and share >= _ENOUGH_IN_TOPIC)
            ):
                shares[number] = share
        return shares, matches

    def _together(self, present: list[Unit]) -> set[int]:
        """The pieces in which two of a short query's terms are close to each other."""
        every = list(dict.fromkeys(term for unit in present for term in unit.terms))
        if not 2 <= len(every) <= 16:
            return set()
        # Chinese is indexed as about two terms for each character.
        groups = (
            f'NEAR("{one}" "{other}", {_NEAR_WORDS * (1 if (one + other).isascii() else 4)})'
            for one, other in combinations(every, 2)
        )
        return self._holders("body", " OR ".join(groups))

    def _holders(self, column: str, match: str) -> set[int]:
        query = "SELECT json_group_array(rowid) FROM pieces WHERE pieces MATCH ?"
        [found] = self._db.execute(query, (f"{column} : ({match})",)).fetchone()
        return set(msgspec.json.decode(found))

    def _bm25(self, matches: list[str], numbers: list[int]) -> dict[int, float]:
        # The plus keeps SQLite from running the full-text query again for each number.
        query = """SELECT rowid, -bm25(pieces, 1, 2, 0.5) FROM pieces
            WHERE pieces MATCH ? AND +rowid IN (SELECT value FROM json_each(?))"""
        values = " OR ".join(matches), msgspec.json.encode(numbers).decode()
        return dict(self._db.execute(query, values)) if matches else {}


def _columns(piece: Piece) -> tuple[str, str, str]:
    if piece.row is None:
        return piece.text, piece.topic, ""
    cells = (str(value) for value in piece.row.values() if value is not None)
    return " | ".join(cells), piece.topic, " | ".join(piece.row)

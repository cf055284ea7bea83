"""Records that wait for a later one to close them, such as requests that nobody has decided.

Nearly all of them have been closed, so a process looks those over only once.
"""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from colonyforge.ledger.ledger import Ledger
from colonyforge.ledger.records import Evidence


class _Look(NamedTuple):
    """Below the index `size`, only `ids` may be open, until an erasure removes keys."""

    erasure: int = -1
    size: int = 0
    ids: tuple[str, ...] = ()


_looks: WeakKeyDictionary[Ledger, dict[tuple[str, str], _Look]] = WeakKeyDictionary()


def backlog(ledger: Ledger, key: str, closing: str) -> Iterator[Evidence]:
    """The records under `key` with nothing under `closing` and their id, newest first."""
    store, looks = ledger.store, _looks.setdefault(ledger, {})
    size = store.size()
    erasure = max((row.seq for row in store.last_linked("erasures:", size, 1)), default=-1)
    look = looks.get((key, closing))
    if look is None or look.erasure != erasure or look.size > size:
        look = _Look()
    closed = store.taken([closing + each for each in look.ids])
    still = [each for each in look.ids if closing + each not in closed]
    ids = (*still, *store.unclosed(key, closing, look.size, size))
    looks[key, closing] = _Look(erasure, size, ids)
    return (found for found in map(ledger.get, reversed(ids)) if found.state != "erased")

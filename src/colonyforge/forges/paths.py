"""The names of a call's steps.

A step is named by its path: its caller's path, a digest of what was asked, and how often the same
was asked before. So a resumed run finds each finished step whatever the order, and changed code
can never be handed the result of a different step.
"""

from hashlib import blake2b


class Paths:
    """Those that one call has taken in this attempt."""

    def __init__(self, parent: str) -> None:
        self.taken: set[str] = set()
        self._parent = parent
        self._lowest_free: dict[str, int] = {}

    def take(self, request: bytes) -> str:
        stem = f"{self._parent}/{blake2b(request, digest_size=16).hexdigest()}"
        occurrence = self._lowest_free.get(stem, 0)
        while (path := f"{stem}.{occurrence}") in self.taken:
            occurrence += 1
        self._lowest_free[stem] = occurrence + 1
        self.taken.add(path)
        return path

    def release(self, path: str) -> None:
        """The step has failed, so to ask for the same again is to retry it."""
        self.taken.discard(path)
        stem, _, occurrence = path.rpartition(".")
        self._lowest_free[stem] = min(self._lowest_free.get(stem, 0), int(occurrence))

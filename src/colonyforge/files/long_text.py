"""A text of any length, of which only a few pages are in memory at a time."""

import re
import threading
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from hashlib import sha256
from itertools import accumulate, chain, islice
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import Any

from pydantic_core import SchemaSerializer, core_schema

from colonyforge.errors import ColonyError

PAGE = 2**17
"""Characters. Stored ledgers depend on it."""

FILE_NAME = r"\./.+|.+\.[A-Za-z]\w{0,7}"
"""What follows "# " in the line that opens each file of a folder."""

_FILE_HEADING = re.compile(rf"\n# ({FILE_NAME})\n")
_LONGEST_PATH = 4096
_INLINE_PAGES = 8
_CACHED_PAGES = 16
_SCHEMA = {
    "description": "The text to read.",
    "type": ["string", "object"],
    "format": "document",
    "properties": {
        "sha256": {"type": "string", "minLength": 64, "maxLength": 64},
        "characters": {"type": "integer", "minimum": 1, "maximum": 2**40},
    },
    "required": ["sha256", "characters"],
    "additionalProperties": False,
}

_opened: weakref.WeakValueDictionary[str, LongText] = weakref.WeakValueDictionary()


class LongText:
    """A parameter for text that need not fit in memory. It has a `len`, and slices are strings.

    In JSON it is a string or, if it was opened from a large file, its `sha256` and `characters`.
    Those say nothing of where it came from, so a key fits the same text from any file or pipe.
    """

    def __init__(self, length: int, page: Callable[[int], str] | None, digest: str = "") -> None:
        self.digest = digest
        """Empty if the text itself travels in the input."""
        self.at_hand = page is not None
        """Otherwise only its digest has come, and its pages must be found in the ledger."""
        self._length = length
        self._page = lru_cache(_CACHED_PAGES)(page or _absent)

    @classmethod
    def of(cls, text: str | LongText) -> LongText:
        if isinstance(text, LongText):
            return text
        return cls(len(text), lambda number: text[number * PAGE : (number + 1) * PAGE])

    @classmethod
    def open(cls, path: Path | str) -> LongText:
        """The text of a document, of a folder of them, or of standard input for `-`."""
        from colonyforge.files.documents import document_blocks

        pages = _paged(document_blocks(path))
        first = list(islice(pages, _INLINE_PAGES + 1))
        if len(first) <= _INLINE_PAGES:
            return cls.of("".join(first))
        spool = _Spool(chain(first, pages))
        text = cls(spool.length, spool.page, spool.digest)
        return _opened.setdefault(spool.digest, text)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, where: slice) -> str:
        start, end, step = where.indices(self._length)
        if step != 1:
            raise ValueError("a LongText is sliced without a step")
        return "".join(
            self._page(number)[max(0, start - number * PAGE) : end - number * PAGE]
            for number in range(start // PAGE, -(-end // PAGE))
        )

    def __str__(self) -> str:
        return self[:]

    def pages(self) -> Iterator[str]:
        return map(self._page, range(-(-self._length // PAGE)))

    def line(self, offset: int) -> int:
        """The number of the line that holds a character, from 1."""
        number = offset // PAGE
        return self._first_lines[number] + self[number * PAGE : offset].count("\n")

    def in_file(self, offset: int) -> tuple[str, int] | tuple[None, None]:
        """For the text of a folder, the file that holds a character, and its line there."""
        if not self._files:
            return None, None
        start, name = self._files[bisect_right(self._files, offset, key=lambda one: one[0]) - 1]
        return name, max(1, self.line(offset) - self.line(start) - 1)

    @cached_property
    def _files(self) -> list[tuple[int, str]]:
        if not _FILE_HEADING.match("\n" + self[:_LONGEST_PATH]):
            return []
        found = []
        for start in range(0, self._length, PAGE):
            page = "\n" * (not start) + self[max(0, start - 1) : start + PAGE + _LONGEST_PATH]
            headings = (one for one in _FILE_HEADING.finditer(page) if one.start() < PAGE)
            found += [(start + one.start(), one[1].removeprefix("./")) for one in headings]
        return found

    @cached_property
    def _first_lines(self) -> list[int]:
        return list(accumulate((page.count("\n") for page in self.pages()), initial=1))

    def as_json(self) -> Any:
        return {"sha256": self.digest, "characters": self._length} if self.digest else str(self)

    @classmethod
    def from_json(cls, value: Any, *, local: bool = False) -> LongText:
        if not isinstance(value, dict):
            return cls.of(value)
        # Knowing a digest must not be enough to read what someone at this machine has opened.
        opened = _opened.get(value["sha256"]) if local else None
        return opened or cls(int(value["characters"]), None, value["sha256"])

    __pydantic_serializer__ = SchemaSerializer(
        core_schema.any_schema(
            serialization=core_schema.plain_serializer_function_ser_schema(as_json)
        )
    )

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(
            lambda value, info: cls.from_json(
                value, local=(info.context or {}).get("local", False)
            ),
            serialization=core_schema.plain_serializer_function_ser_schema(cls.as_json),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: Any) -> dict[str, Any]:
        return dict(_SCHEMA)


def _absent(number: int) -> str:
    message = (
        "Only the digest of the text has come. Give the text itself; or, in a forge, "
        "read it after `text = await keep(ctx, text)`."
    )
    raise ColonyError("invalid_input", message)


def _paged(blocks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for block in blocks:
        rest += block
        whole = len(rest) - len(rest) % PAGE
        yield from (rest[start : start + PAGE] for start in range(0, whole, PAGE))
        rest = rest[whole:]
    if rest:
        yield rest


class _Spool:
    """Pages in a file with no name, so that not even a crash leaves a copy to be erased."""

    def __init__(self, pages: Iterable[str]) -> None:
        self.length = 0
        self._edges = [0]
        self._lock = threading.Lock()
        digest = sha256()
        with _spooling():
            self._file = TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            for page in pages:
                digest.update(data := page.encode())
                self._edges.append(self._edges[-1] + self._file.write(data))
                self._file.flush()
                self.length += len(page)
        self.digest = digest.hexdigest()

    def page(self, number: int) -> str:
        start, end = self._edges[number : number + 2]
        with self._lock:
            self._file.seek(start)
            return self._file.read(end - start).decode()


@contextmanager
def _spooling() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot copy the text to {gettempdir()}: {error.strerror}. Set TMPDIR."
        raise ColonyError("too_large", message) from None

"""Bytes to text. This is the only place that decodes a user's file."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import Field

from colonyforge.errors import ColonyError

MAX_FILE_BYTES = 256 * 2**20

Document = Annotated[
    str, Field(description="The text to read.", json_schema_extra={"format": "document"})
]
"""A parameter that holds long text. The command line offers `--file` for it."""


def read_text(path: Path | str, *, limit: int = MAX_FILE_BYTES) -> str:
    """The text of a file, or of standard input for `-`, with LF line ends."""
    name = "standard input" if path == "-" else str(path)
    with reading(name):
        if path == "-":
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(limit + 1)
    if len(data) > limit:
        raise ColonyError("too_large", f"{name} is over {limit / 2**20:g} MB. Split it.")
    return decode(data, name)


@contextmanager
def reading(name: Path | str) -> Iterator[None]:
    """Say what is wrong with a path that cannot be read."""
    try:
        yield
    except FileNotFoundError:
        raise ColonyError("invalid_input", f"{name} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise ColonyError("invalid_input", f"{name} is a folder. Name a file in it.") from None
    except OSError as error:
        message = f"Cannot read {name}: {error.strerror}. Check the path and its permissions."
        raise ColonyError("invalid_input", message) from None


def detect_encoding(data: bytes) -> str | None:
    """The encoding that `data` is in, or None if it is not text."""
    import chardet

    return chardet.detect(data, max_bytes=len(data) or 1, prefer_superset=True)["encoding"]


def decode(data: bytes, name: str) -> str:
    """Decode the bytes of the file called `name`, refusing what is empty or is not text."""
    encoding = detect_encoding(data)
    not_text = ColonyError("invalid_input", f"{name} is not a text file. Save it as plain text.")
    if encoding is None:
        raise not_text
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        raise not_text from None
    if not text.strip():
        raise ColonyError("invalid_input", f"{name} is empty. Name a file that has text in it.")
    return text.replace("\r\n", "\n").replace("\r", "\n")

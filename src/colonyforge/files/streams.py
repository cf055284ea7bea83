"""Text from files too large to hold: unpacked, decoded, and in blocks of whole lines."""

import codecs
import re
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import BinaryIO

from colonyforge.errors import ColonyError
from colonyforge.files.text import detect_encoding, reading

BLOCK_BYTES = 4 * 2**20
MAX_LINE = 2**20  # characters
MAX_UNPACKED_BYTES = 64 * 2**30
# Logs and tables shrink 10 to 100 times; a file made to exhaust its reader, about 1,000 times.
_MAX_RATIO = 500
_ANY_RATIO_BYTES = 64 * 2**20
_SAMPLE_BYTES = 2**14
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
# By name, so that each is imported only for its files: a build of Python may lack any of them.
_UNPACKERS = {
    rb"\x1f\x8b": ("gzip:open", "zlib:error"),
    rb"\x28\xb5\x2f\xfd": ("compression.zstd:open", "compression.zstd:ZstdError"),
    rb"\xfd7zXZ\x00": ("lzma:open", "lzma:LZMAError"),
    rb"BZh[1-9]1AY&SY": ("bz2:open", "builtins:OSError"),
}


def text_blocks(stream: BinaryIO, name: str, *, lenient: bool = False) -> Iterator[str]:
    """The text of a seekable stream, as blocks that each end in LF. See `Decoder`."""
    decoder, empty = Decoder(name, lenient=lenient), True
    for data in unpacked(stream, name):
        if block := decoder.feed(data):
            empty = empty and block.isspace()
            yield block
    if (block := decoder.feed(b"", final=True)).strip():
        yield block
    elif empty:
        raise ColonyError("invalid_input", f"{name} is empty. Name a file that has text in it.")


def unpacker(stream: BinaryIO) -> tuple[str, str] | None:
    """What opens a compressed stream, and what it raises. The stream is left at its start."""
    stream.seek(0)
    start = stream.read(10)
    stream.seek(0)
    return next((names for magic, names in _UNPACKERS.items() if re.match(magic, start)), None)


def unpacked(stream: BinaryIO, name: str) -> Iterator[bytes]:
    """The bytes of a seekable stream, decompressed if need be, whatever its name."""
    with reading(name):
        source, damage = stream, EOFError
        if names := unpacker(stream):
            opener, damage = map(resolve_name, names)
            source = opener(stream)
        size = 0
        try:
            while data := source.read(BLOCK_BYTES):
                size += len(data)
                allowed = min(MAX_UNPACKED_BYTES, _ANY_RATIO_BYTES + _MAX_RATIO * stream.tell())
                if source is not stream and size > allowed:
                    message = f"{name} unpacks to over {allowed // 2**20:,} MB. Unpack it first."
                    raise ColonyError("too_large", message)
                yield data
        except (OSError, EOFError, damage) as error:
            if getattr(error, "errno", None):
                raise  # the disk's fault, and not the content's
            message = f"{name} is a damaged or unfinished compressed file. Copy it again."
            raise ColonyError("invalid_input", message) from None


class Decoder:
    """Turns bytes, as they come, into whole lines that end in LF.

    The encoding is settled by the first bytes that are not plain ASCII, however late they come.
    Bytes that then do not fit it, and a line over `MAX_LINE`, are errors. If it is `lenient`, such
    bytes become U+FFFD and such a line is shortened, though never to under `MAX_LINE`.
    """

    def __init__(self, name: str, *, lenient: bool = False) -> None:
        self._name = name
        self._lenient = lenient
        self._codec: codecs.IncrementalDecoder | None = None
        self._line_end = ""
        self._unfinished = ""

    def feed(self, data: bytes, *, final: bool = False) -> str:
        """The lines that `data` completes."""
        text = self._unfinished + self.decode(data, final)
        if not self._line_end and ("\n" in text or "\r" in text[:-1]):
            # Where lines end in LF, a lone CR is data: it must not shift the line numbers.
            self._line_end = "\n" if "\n" in text else "\r"
        if "\r" in text:
            text = text.replace("\r" if self._line_end == "\r" else "\r\n", "\n")
        if final and text and not text.endswith("\n"):
            text = text.removesuffix("\r") + "\n"
        end = text.rfind("\n") + 1
        if not self._lenient and _has_long_line(text):
            message = f"{self._name} has a line of over {MAX_LINE:,} characters. Split the line."
            raise ColonyError("too_large", message)
        self._unfinished = text[end : end + MAX_LINE]
        return text[:end]

    def decode(self, data: bytes, final: bool) -> str:
        """The characters that `data` completes, whatever their lines. In place of `feed`."""
        if self._codec is None:
            if not (sample := self._sample(data)):
                return data.decode("ascii")
            if (encoding := detect_encoding(sample)) is None:
                message = f"{self._name} is not a text file. Save it as plain text."
                raise ColonyError("invalid_input", message)
            errors = "replace" if self._lenient else "strict"
            self._codec = codecs.getincrementaldecoder(encoding)(errors)
        try:
            return self._codec.decode(data, final)
        except UnicodeError:
            message = f"{self._name} mixes encodings, or is damaged. Save it as UTF-8."
            raise ColonyError("invalid_input", message) from None

    def _sample(self, data: bytes) -> bytes:
        """What is not plain ASCII. A few foreign words would be lost among a million others."""
        start = b"" if self._line_end else data[:_SAMPLE_BYTES]
        if len(_CONTROL.findall(start)) * 100 > len(start):
            return start
        if data.isascii():
            return b""
        foreign = (line for line in data.splitlines() if not line.isascii())
        return _CONTROL.sub(b"", b"\n".join(foreign)[:_SAMPLE_BYTES])


def _has_long_line(text: str) -> bool:
    start = 0
    while len(text) - start > MAX_LINE:
        if not (start := text.rfind("\n", start, start + MAX_LINE + 1) + 1):
            return True
    return False

"""The text of a document: plain text, Markdown, HTML, PDF or Word.

A blank line separates paragraphs, and headings are marked as in Markdown.
"""

import io
import os
import re
import stat
import sys
import threading
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

from colonyforge.errors import ColonyError
from colonyforge.files.html import html_text, raised, tidy
from colonyforge.files.long_text import FILE_NAME
from colonyforge.files.streams import Decoder
from colonyforge.files.text import MAX_FILE_BYTES, decode, reading

MAX_UNPACKED_BYTES = 256 * 2**20
MAX_STREAMED_BYTES = 2 * 2**30

_WHOLE_BYTES = 2**20  # a smaller file is decoded at one go
_UNWANTED = re.compile(r"[.].*|~\$.*|#.*#|.*(~|\.sw[op]|\.tmp)|Thumbs\.db|desktop\.ini", re.I)
_HTML_START = re.compile(r"\s*(<\?xml[^>]*>\s*)?(<!--[^>]*>\s*)*<(!doctype\s+html|html)\b", re.I)
_LOOKALIKE = re.compile(rf"\n#(?= (?:{FILE_NAME})$)", re.M)
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # also the wrapper of a password-protected Office file
_pdfium_lock = threading.Lock()  # PDFium is not thread-safe, even across documents


def read_document(path: Path | str) -> str:
    """The text of a file, of standard input for `-`, or of a folder's documents in order."""
    return "".join(document_blocks(path, MAX_FILE_BYTES))


def document_blocks(path: Path | str, limit: int = MAX_STREAMED_BYTES) -> Iterator[str]:
    """As `read_document`, a block at a time. Only plain text is never held whole."""
    if path == "-":
        yield from _blocks(sys.stdin.buffer, "standard input", limit)
    elif Path(path).is_dir():
        yield from _limited(_folder_blocks(Path(path), limit), str(path), limit)
    else:
        with reading(path), Path(path).open("rb") as file:
            _check_size(os.fstat(file.fileno()).st_size, str(path), limit)
            yield from _blocks(file, str(path), limit)


def _folder_blocks(folder: Path, limit: int) -> Iterator[str]:
    if not (files := list_files(folder)):
        raise ColonyError("invalid_input", f"{folder} holds no documents. Check the path.")
    for number, (name, file) in enumerate(files.items()):
        # Only the heading of a file looks like one, so that a citation can name its file.
        yield "\n" * bool(number) + f"# {name if re.fullmatch(FILE_NAME, name) else f'./{name}'}"
        blank = "\n\n"  # held back, since a file's last blank lines are left out
        for block in document_blocks(file, limit) if regular(file).stat().st_size else ():
            if words := block.rstrip():
                yield _LOOKALIKE.sub("\n##", blank + words)
                blank = ""
            blank += block[len(words) :]
        yield "\n"


def _blocks(stream: BinaryIO, name: str, limit: int) -> Iterator[str]:
    with reading(name):
        head = stream.read(_WHOLE_BYTES)
        if len(head) < _WHOLE_BYTES:
            yield document_text(head, name)
            return
        if not (_is_pdf(head, name) or _is_word(head, name)):
            rest = iter(partial(stream.read, _WHOLE_BYTES), b"")
            blocks = _decoded(_limited(chain([head], rest), name, limit), name)
            opening = next(blocks)
            if _is_html(opening, name):
                yield html_text("".join(_limited(chain([opening], blocks), name, MAX_FILE_BYTES)))
            else:
                yield from chain([opening], blocks)
            return
        yield document_text(head + stream.read(MAX_FILE_BYTES), name)


def _decoded(blocks: Iterable[bytes], name: str) -> Iterator[str]:
    decoder, line_ends = Decoder(name), io.IncrementalNewlineDecoder(None, translate=True)
    for data in chain(blocks, [b""]):
        yield line_ends.decode(decoder.decode(data, final=not data), final=not data)


def _limited[Block: (bytes, str)](
    blocks: Iterable[Block], name: str, limit: int
) -> Iterator[Block]:
    size = 0
    for block in blocks:
        _check_size(size := size + len(block), name, limit)
        yield block


def document_text(data: bytes, name: str) -> str:
    """The text of the file called `name`. Its content outranks its suffix."""
    _check_size(len(data), name)
    if _is_pdf(data, name):
        text = _pdf_text(data, name)
    elif _is_word(data, name):
        text = _word_text(data, name)
    elif _is_html(text := decode(data, name), name):
        text = html_text(text)
    if not text.strip():
        raise ColonyError("invalid_input", f"{name} has no text. Name a file that has some.")
    return text


def _is_pdf(data: bytes, name: str) -> bool:
    return data.lstrip()[:5] == b"%PDF-" or bool(data and name.lower().endswith(".pdf"))


def _is_word(data: bytes, name: str) -> bool:
    return is_office(data) or bool(data and name.lower().endswith(".docx"))


def _is_html(text: str, name: str) -> bool:
    if text.startswith("{\\rtf"):
        raise ColonyError("invalid_input", f"{name} is rich text. Save it as .docx or .txt.")
    return name.lower().endswith((".html", ".htm", ".xhtml")) or bool(
        _HTML_START.match(text[:2000])
    )


def read_bytes(path: Path) -> bytes:
    """The bytes of a file that is within the size limit."""
    with reading(path), path.open("rb") as file:
        _check_size(os.fstat(file.fileno()).st_size, str(path))
        data = file.read(MAX_FILE_BYTES + 1)
    _check_size(len(data), str(path))
    return data


def list_files(folder: Path) -> dict[str, Path]:
    """Files by their path below `folder`, `2` before `10`, except hidden and temporary ones."""

    def walk(here: Path, above: frozenset[Path]) -> Iterator[Path]:
        with reading(here):
            paths = [path for path in here.iterdir() if not _UNWANTED.fullmatch(path.name)]
            for path in sorted(paths, key=_natural):
                if not path.is_dir():
                    yield path
                elif path.resolve() not in above:  # a link may lead in a circle
                    yield from walk(path, above | {path.resolve()})

    paths = walk(folder, frozenset([folder.resolve()]))
    # A name that is not UTF-8 could be neither printed nor recorded.
    return {
        os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace"): path
        for path in paths
    }


def regular(path: Path) -> Path:
    """Refuse a pipe or device that lies in a folder: reading it might never end."""
    with reading(path):
        if not stat.S_ISREG(path.stat().st_mode):
            raise ColonyError("invalid_input", f"{path} is not an ordinary file. Remove it.")
    return path


def is_office(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", _OLD_OFFICE))


@contextmanager
def office_archive(data: bytes, name: str, suffix: str) -> Iterator[zipfile.ZipFile]:
    """Open a Word or Excel file. Whatever fails while it is parsed is reported as damage."""
    if data.startswith(_OLD_OFFICE):
        message = f"{name} is encrypted or in an old Office format. Save it as a plain {suffix}."
        raise ColonyError("invalid_input", message)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # zipfile never yields more of a part than the size that is declared here.
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                message = f"{name} unpacks to over {MAX_UNPACKED_BYTES // 2**20} MB. Split it."
                raise ColonyError("too_large", message)
            yield archive
    except ColonyError:
        raise
    except Exception as error:
        message = f"{name} is corrupt or is not a {suffix} file. Save it again as {suffix} or text."
        raise ColonyError("invalid_input", message) from error


def _check_size(size: int, name: str, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise ColonyError("too_large", f"{name} is over {limit // 2**20:,} MB. Split it.")


def _natural(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _pdf_text(data: bytes, name: str) -> str:
    import pypdfium2 as pdfium  # type: ignore[import-untyped]

    pages, size = [], 0
    try:
        with _pdfium_lock, closing(pdfium.PdfDocument(data)) as pdf:
            for number, page in enumerate(pdf, 1):
                with closing(page):
                    text = page.get_textpage().get_text_bounded().strip()
                    images = page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])
                    # A page that is only a picture may be a cover; after the first it is content.
                    if not text and next(images, None) and (number > 1 or len(pdf) == 1):
                        raise ColonyError(
                            "invalid_input",
                            f"Page {number} of {name} is scanned: a picture with no text. "
                            "Add a text layer, as with `ocrmypdf`, or remove the page.",
                        )
                pages.append(text)
                size += len(text)
                _check_size(size, name)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
        cause = "encrypted. Save it without a password" if locked else "corrupt. Export it again"
        raise ColonyError("invalid_input", f"{name} is {cause}.") from None
    # PDFium marks a word that was hyphenated at the margin with one of these.
    text = re.sub("[\x02\ufffe]", "", "\n\n".join(filter(None, pages)))
    return re.sub("\r\n?", "\n", text) + "\n"


def _word_text(data: bytes, name: str) -> str:
    with office_archive(data, name, ".docx") as archive:
        names = archive.namelist()
        body = next(part for part in names if re.fullmatch(r"word/document\d*\.xml", part))
        notes = [part for part in names if re.fullmatch(r"word/(foot|end)notes\.xml", part)]
        text = "".join(_word(ElementTree.fromstring(archive.read(part))) for part in [body, *notes])
    return tidy(text)


_WORD_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def _is_set(run: ElementTree.Element, name: str, value: str) -> bool:
    found = run.find(f"{{*}}rPr/{{*}}{name}")
    return found is not None and "".join(found.attrib.values()) in ("", "1", value)


def _word(element: ElementTree.Element) -> str:
    tag = element.tag.rpartition("}")[2]
    # Tracked deletions are not part of the text, and a Fallback repeats its sibling.
    if tag in ("del", "moveFrom", "Fallback", "pPr"):
        return ""
    if tag == "r" and _is_set(element, "vanish", "true"):
        return ""
    if tag == "t":
        return element.text or ""
    if tag == "tr":
        cells = [" ".join(_word(cell).split()) for cell in element if not cell.tag.endswith("Pr")]
        return " | ".join(cells) + "\n"
    pieces = [""]
    for child in element:
        if piece := _word(child):
            is_raised = child.tag.endswith("}r") and _is_set(child, "vertAlign", "superscript")
            pieces.append(raised(pieces[-1], piece) if is_raised else piece)
    text = "".join(pieces)
    if tag == "p" and text.strip():
        style = element.find("{*}pPr/{*}pStyle")
        style_name = "" if style is None else "".join(style.attrib.values())
        if heading := re.fullmatch(r"heading ?([1-6])|title", style_name, re.I):
            text = "#" * int(heading[1] or 1) + " " + text
    return text + "\n\n" if tag in ("p", "tbl") else _WORD_MARKS.get(tag, text)

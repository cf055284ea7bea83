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
from collections.abc import Iterator
from contextlib import closing, contextmanager
from html.parser import HTMLParser
from pathlib import Path, PurePath
from xml.etree import ElementTree

from colonyforge.errors import ColonyError
from colonyforge.files.text import MAX_FILE_BYTES, decode, reading

MAX_UNPACKED_BYTES = 256 * 2**20

_UNWANTED = re.compile(r"[.].*|~\$.*|#.*#|.*(~|\.sw[op]|\.tmp)|Thumbs\.db|desktop\.ini", re.I)
_HTML_START = re.compile(r"\s*(<\?xml[^>]*>\s*)?(<!--[^>]*>\s*)*<(!doctype\s+html|html)\b", re.I)
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # also the wrapper of a password-protected Office file
_pdfium_lock = threading.Lock()  # PDFium is not thread-safe, even across documents


def read_document(path: Path | str) -> str:
    """The text of a file, of standard input for `-`, or of a folder's documents in order."""
    if path == "-":
        name = "standard input"
        return document_text(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), name)
    if not Path(path).is_dir():
        return document_text(read_bytes(Path(path)), str(path))
    parts, size = [], 0
    for name, file in list_files(Path(path)).items():
        parts.append(f"# {name}\n\n{read_document(regular(file)).rstrip()}\n")
        size += len(parts[-1])
        _check_size(size, str(path))
    if not parts:
        raise ColonyError("invalid_input", f"{path} holds no documents. Check the path.")
    return "\n".join(parts)


def document_text(data: bytes, name: str) -> str:
    """The text of the file called `name`. Its content outranks its suffix."""
    _check_size(len(data), name)
    suffix = PurePath(name).suffix.lower()
    if data.lstrip()[:5] == b"%PDF-" or (data and suffix == ".pdf"):
        text = _pdf_text(data, name)
    elif is_office(data) or (data and suffix == ".docx"):
        text = _word_text(data, name)
    else:
        text = decode(data, name)
        if text.startswith("{\\rtf"):
            raise ColonyError("invalid_input", f"{name} is rich text. Save it as .docx or .txt.")
        if suffix in (".html", ".htm", ".xhtml") or _HTML_START.match(text[:2000]):
            text = _html_text(text)
    if not text.strip():
        raise ColonyError("invalid_input", f"{name} has no text. Name a file that has some.")
    return text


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


def _check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise ColonyError("too_large", f"{name} is over {MAX_FILE_BYTES // 2**20} MB. Split it.")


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
    return _tidy(text)


_WORD_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def _word(element: ElementTree.Element) -> str:
    tag = element.tag.rpartition("}")[2]
    # Tracked deletions are not part of the text, and a Fallback repeats its sibling.
    if tag in ("del", "moveFrom", "Fallback", "pPr"):
        return ""
    if tag == "t":
        return element.text or ""
    if tag == "tr":
        cells = [" ".join(_word(cell).split()) for cell in element if not cell.tag.endswith("Pr")]
        return " | ".join(cells) + "\n"
    text = "".join(map(_word, element))
    if tag == "p" and text.strip():
        style = element.find("{*}pPr/{*}pStyle")
        style_name = "" if style is None else "".join(style.attrib.values())
        if heading := re.fullmatch(r"heading ?([1-6])|title", style_name, re.I):
            text = "#" * int(heading[1] or 1) + " " + text
    return text + "\n\n" if tag in ("p", "tbl") else _WORD_MARKS.get(tag, text)


class _Page(HTMLParser):
    """Gathers the text that a browser would show."""

    UNSEEN = re.compile("script|style|template|noscript|svg")
    BLOCK = re.compile(
        "p|div|h[1-6]|title|section|article|header|footer|nav|main|aside|blockquote|pre|table"
        "|[oud]l|hr|form|figure|figcaption|address|details|summary|body"
    )
    LINE = re.compile("br|tr|li|d[td]|option|caption")

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.unseen: list[str] = []
        self.preformatted = False
        self.cells = 0

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if self.UNSEEN.fullmatch(tag):
            self.unseen.append(tag)
        elif self.unseen:
            return
        elif self.BLOCK.fullmatch(tag):
            self.preformatted |= tag == "pre"
            level = int(tag[1]) if tag[1:].isdigit() else int(tag == "title")
            self.parts.append("\n\n" + "#" * level + " " * bool(level))
        elif self.LINE.fullmatch(tag):
            self.parts.append("\n- " if tag == "li" else "\n")
            self.cells *= tag != "tr"
        elif tag in ("td", "th"):
            self.parts.append(" | " if self.cells else "")
            self.cells += 1

    def handle_endtag(self, tag: str) -> None:
        if tag in self.unseen:
            del self.unseen[self.unseen.index(tag) :]
        elif not self.unseen and self.BLOCK.fullmatch(tag):
            self.preformatted &= tag != "pre"
            self.parts.append("\n\n")

    def handle_data(self, data: str) -> None:
        if not self.preformatted:
            data = re.sub(r"\s+", " ", data)
            if not self.parts or self.parts[-1][-1:] in " \n":
                data = data.lstrip()
        if data and not self.unseen:
            self.parts.append(data)


def _html_text(markup: str) -> str:
    page = _Page()
    # A browser takes any `<![...]>` for a comment, where the parser fails on all but a few.
    page.feed(markup.replace("<![", "<! ["))
    page.close()
    return _tidy("".join(page.parts))


def _tidy(text: str) -> str:
    lines = "\n".join(line.rstrip() for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", lines).strip("\n") + "\n"

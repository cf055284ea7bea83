import io
import zipfile

import docx
import pytest
from fpdf import FPDF
from PIL import Image

from colonyforge.errors import ColonyError
from colonyforge.files import documents
from colonyforge.files.documents import document_text, read_document
from colonyforge.files.long_text import LongText


def pdf(*pages, password=None):
    """None stands for a scanned page."""
    book = FPDF()
    book.set_font("helvetica")
    if password:
        book.set_encryption(owner_password=password, user_password=password)
    for text in pages:
        book.add_page()
        if text is None:
            book.image(Image.new("L", (8, 8)), w=190)
        else:
            book.multi_cell(0, text=text)
    return bytes(book.output())


def zipped(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def test_a_pdf_is_known_by_its_content():
    assert document_text(pdf("One\nTwo", "Three"), "download") == "One\nTwo\n\nThree\n"


def test_word_keeps_headings_and_tables_in_order():
    word = docx.Document()
    word.add_heading("退款", 2)
    word.add_paragraph("Within ").add_run("14 days.").bold = True
    for cell, text in zip(word.add_table(1, 2).rows[0].cells, ["Fee", "007"], strict=True):
        cell.text = text
    word.add_paragraph("End")
    word.save("a.docx")
    assert read_document("a.docx") == "## 退款\n\nWithin 14 days.\n\nFee | 007\n\nEnd\n"


def test_word_leaves_out_tracked_deletions():
    xml = "<d><p><del><t>14</t></del><ins><t>30</t></ins><t> days</t></p></d>"
    assert document_text(zipped("word/document.xml", xml), "a") == "30 days\n"


def test_html_gives_what_a_browser_shows():
    page = """<!DOCTYPE html><style>p {}</style><![x]><h2>Fees</h2><script>if (a<b) {}</script>
        <p>Tea &amp;
        <b>ca</b>ke<table><tr><td>A<td>1<tr><td>B<td>2</table><ul><li>x<li>y</ul>"""
    text = "## Fees\n\nTea & cake\n\nA | 1\nB | 2\n\n- x\n- y\n"
    assert document_text(page.encode(), "saved") == text


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<table><tr><td><p>A</p><td><div>1</div><tr><td><p>B<td>2</table>", "A | 1\nB | 2"),
        ("<table><tr><td><p>One.</p><p>Two.</p></table>", "One.\n\nTwo."),
        ("<ul><li><p>x</p></li><li><p>y</p></li></ul><h2><div>z</div></h2>", "- x\n- y\n\n## z"),
        ("<a>Home</a><a>About</a>, <a>x</a>y", "Home About, xy"),
        (
            "10<sup>3</sup> m<sup>2</sup> on the 4<sup>th</sup>.<sup>1</sup>",
            "10^3 m2 on the 4th.[1]",
        ),
        ("It costs <del>10</del> <ins>12</ins>.", "It costs 12."),
        ('<div hidden><div>a</div>b</div>c <span style="display: none">d</span>e', "c e"),
        ('<div hidden role="tabpanel">a</div><div hidden>b<p>c', "a\n\nb\n\nc"),
    ],
)
def test_html_keeps_together_only_what_belongs_together(page, text):
    assert document_text(page.encode(), "a.html") == text + "\n"


def test_word_marks_powers_and_leaves_out_hidden_text():
    word = docx.Document()
    paragraph = word.add_paragraph("10")
    paragraph.add_run("3").font.superscript = True
    paragraph.add_run(" secret").font.hidden = True
    paragraph.add_run(" tons").font.hidden = False
    word.save("a.docx")
    assert read_document("a.docx") == "10^3 tons\n"


def test_each_character_of_a_folder_is_traced_to_its_file_and_line(write):
    write("book/a.md", "# Node.js\n\nOne.")
    write("book/b.txt", "")
    write("book/c.txt", "Filler.\n" * 40_000 + "Two.")
    write("book/notes/README", "Read.\nThree.")
    text = LongText.open("book")
    places = [text.in_file(str(text).index(word)) for word in ("One", "Two", "Three")]
    assert places == [("a.md", 3), ("c.txt", 40_001), ("notes/README", 2)]
    assert LongText.of("# Title\n\nOne.").in_file(10) == (None, None)


def test_markdown_with_tags_stays_as_written():
    assert document_text(b"<b>Use</b> a < b\r\n", "a.md") == "<b>Use</b> a < b\n"


def test_a_folder_is_read_in_natural_order(write, tmp_path):
    for name in ("ch10.txt", "ch2.txt", ".notes", "ch2.txt~"):
        write(f"book/{name}", name.upper())
    (tmp_path / "book/loop").symlink_to(tmp_path / "book")
    assert read_document("book") == "# ch2.txt\n\nCH2.TXT\n\n# ch10.txt\n\nCH10.TXT\n"


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(pdf("Piped"))))
    assert read_document("-") == "Piped\n"


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.pdf", lambda: pdf("Text", None), "Page 2 of a.pdf is scanned"),
        ("a.pdf", lambda: pdf(None, None), "scanned"),
        ("a.pdf", lambda: pdf("Text", password="secret"), "encrypted"),
        ("a.pdf", lambda: pdf("Text")[:200], "corrupt"),
        ("a.docx", lambda: zipped("word/document.xml", "<d>"), "corrupt"),
        ("a.pptx", lambda: zipped("ppt/slide.xml", "<d/>"), "not a .docx"),
        ("a.doc", lambda: b"\xd0\xcf\x11\xe0" + bytes(99), "encrypted or in an old"),
        ("a.html", lambda: b"<script>run()</script>", "no text"),
        ("a.txt", lambda: b"", "empty"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(name, make, cause):
    with pytest.raises(ColonyError, match=cause) as raised:
        document_text(make(), name)
    assert name in raised.value.message


def test_an_archive_that_unpacks_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(documents, "MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(ColonyError, match="unpacks to over 1 MB"):
        document_text(zipped("word/document.xml", " " * 2**21), "a.docx")

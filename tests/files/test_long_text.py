import io
import random

import pytest

from colonyforge import ColonyError
from colonyforge.files import documents
from colonyforge.files.documents import document_blocks, read_document
from colonyforge.files.long_text import PAGE, LongText

PLAIN = "The ferry crossed the river at dawn.\n" * 40_000
FRENCH = "Élise était près du café, où l’été s’achève déjà.\n" * 50
CHINESE = "老周在渡口撑了三十年船。新桥修好以后，没有人再坐船。\n" * 50_000


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN + FRENCH + "No final newline", "utf-8"),
        (PLAIN + FRENCH, "cp1252"),
        (FRENCH + PLAIN, "utf-8-sig"),
        (PLAIN + FRENCH, "utf-16"),
        (CHINESE, "gb18030"),
        (CHINESE.replace("\n", ""), "utf-8"),
    ],
    ids=["late accents", "cp1252", "mark", "utf-16", "gb18030", "one line"],
)
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_large_file_is_read_in_blocks_however_it_was_saved(tmp_path, text, encoding, line_end):
    (path := tmp_path / "book.txt").write_bytes(text.replace("\n", line_end).encode(encoding))
    blocks = list(document_blocks(path))
    assert "".join(blocks) == text
    assert max(map(len, blocks)) < len(text)


def test_slices_and_lines_are_those_of_the_string(monkeypatch):
    text, rng = FRENCH + PLAIN + CHINESE[:5000], random.Random(0)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    opened = LongText.open("-")
    assert opened.as_json()["characters"] == len(opened) == len(text)
    places = [0, PAGE - 1, PAGE, 2 * PAGE, len(text), *rng.sample(range(len(text)), 8)]
    for start in places:
        assert opened.line(start) == text.count("\n", 0, start) + 1
        assert all(opened[start:end] == text[start:end] for end in [*places, -3, None])


def test_a_folder_of_large_and_small_files_is_one_text(write, tmp_path):
    write("book/1.txt", PLAIN + "\n" * 2**21)
    write("book/2.html", "<p>The end.</p>" + " " * 2**21)
    expected = f"# 1.txt\n\n{PLAIN}\n# 2.html\n\nThe end.\n"
    assert str(LongText.open(tmp_path / "book")) == read_document(tmp_path / "book") == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (random.Random(0).randbytes(2**21), "not a text file"),
        ((CHINESE.encode() + b"\xff\xfe\xfa"), "mixes encodings"),
        (b"%PDF-" + bytes(2**21), "corrupt"),
    ],
    ids=["binary", "damaged", "pdf"],
)
def test_a_large_file_that_cannot_be_read_says_why(tmp_path, content, cause):
    (path := tmp_path / "book.txt").write_bytes(content)
    with pytest.raises(ColonyError, match=cause):
        LongText.open(path)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "book.txt").open("wb") as file:
        file.truncate(documents.MAX_STREAMED_BYTES + 1)
    with pytest.raises(ColonyError, match="over 2,048 MB"):
        LongText.open(path)

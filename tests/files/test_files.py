import pytest

from colonyforge import ColonyError
from colonyforge.files import read_source, read_text

ENGLISH = "The café owner said, “We’re closed.”\nNobody in the queue believed him — naïvely.\n"
CHINESE = "掌柜说，今天不开门了。\n排队的人谁也不相信他的话，仍旧站在门口等着。\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((ENGLISH, name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        *((CHINESE, name) for name in ("utf-8", "utf-16", "gb18030", "gbk")),
    ],
)
def test_text_reads_the_same_however_it_was_saved(tmp_path, text, encoding, line_end):
    (path := tmp_path / "a.txt").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert read_text(path) == text


def test_an_accent_far_into_a_file_is_kept(tmp_path):
    text = "plain words\n" * 40_000 + ENGLISH
    (path := tmp_path / "a.txt").write_text(text, encoding="utf-8")
    assert read_text(path) == text


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b" \r\n", "is empty"), (bytes(range(256)) * 4, "not a text file")],
)
def test_a_file_without_text_is_refused(tmp_path, content, message):
    (path := tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(ColonyError, match=message):
        read_text(path)


def test_a_file_past_the_limit_is_refused(write):
    with pytest.raises(ColonyError, match="is over") as caught:
        read_text(write("a.txt", "x" * 11), limit=10)
    assert caught.value.code == "too_large"


def test_yaml_scalars_mean_what_they_seem_to(write):
    source = read_source(write("a.yaml", "a: [no, 007, 12:30, 2027-01-02, 1e3, '1', true, ~, -2]"))
    assert source.value == {"a": ["no", "007", "12:30", "2027-01-02", 1000, "1", True, None, -2]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "a: 1\nb: 2\na: 3\n", "a.yaml:3: 'a' is repeated from line 1"),
        ("a.json", '{\n\t"a": 1,\n\t"a": 2\n}', "a.json:3: 'a' is repeated from line 2"),
        ("a.json", '{\n"a": 1,\n}', "a.json:2: this is not valid JSON"),
        ("a.json", '{\n"a": NaN}', "a.json:2: NaN"),
        ("a.yaml", "a: 1\nprompt: {{ text }}\n", "a.yaml:2: .*quotes"),
        ("a.yaml", "a: &a [*a]", "nested more than 64"),
        ("a.yaml", "[" * 5000, "nested more than 64"),
        ("a.json", "[" * 100_000, "nested too deeply"),
    ],
    ids=range(8),
)
def test_a_fault_is_reported_with_its_line(write, name, text, message):
    with pytest.raises(ColonyError, match=message):
        read_source(write(name, text))


def test_aliases_cannot_multiply_without_bound(write):
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(ColonyError, match="expands to more than"):
        read_source(write("a.yaml", "\n".join(["k0: &k0 [x]", *levels])))

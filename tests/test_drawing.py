from xml.etree import ElementTree

import pytest

from colonyforge import drawing
from colonyforge.errors import ColonyError

SVG = "{http://www.w3.org/2000/svg}"


def test_text_is_drawn_as_it_was_written():
    texts = ['a" ]; b -> c [x="', "ends\\", r"\N \G \l", "<b>&lt;&#65;&</b>", "林黛玉", "a--b-->"]
    nodes = [f"{drawing.quote(text)} {drawing.attributes(label=text)}" for text in texts]
    picture = ElementTree.fromstring(drawing.draw(f"digraph {{ {' '.join(nodes)} }}"))
    assert [text.text for text in picture.iter(f"{SVG}text")] == texts


def test_control_characters_leave_the_svg_well_formed():
    label = drawing.attributes(label="a\0\x1b\ud800\nb")
    picture = ElementTree.fromstring(drawing.draw(f"digraph {{ n {label} }}"))
    assert [text.text for text in picture.iter(f"{SVG}text")] == ["a\ufffd\ufffd\ufffd", "b"]


def test_chinese_fits_its_box():
    looks = drawing.attributes(label="林" * 30, shape="box", fontsize=11, fontname=drawing.FONT)
    picture = ElementTree.fromstring(drawing.draw(f"digraph {{ n {looks} }}"))
    assert float(picture.get("width").removesuffix("pt")) >= 30 * 11


def test_a_png_is_drawn_unless_its_chinese_would_be_boxes(monkeypatch):
    assert drawing.draw("digraph { a -> b }", "png").startswith(b"\x89PNG")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("sys.platform", "linux")
    with pytest.raises(ColonyError, match="no Chinese font"):
        drawing.draw('digraph { "林" }', "png")


def test_broken_dot_is_a_named_error():
    with pytest.raises(ColonyError, match="could not draw"):
        drawing.draw("digraph {")

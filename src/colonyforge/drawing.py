"""Graphs as pictures: text that is safe in DOT, and DOT as SVG or PNG."""

import re
import shutil
import subprocess
import sys
from typing import Literal

from colonyforge.errors import ColonyError, require_extra

FONT = "Helvetica,Arial,Noto Sans CJK SC,PingFang SC,Microsoft YaHei,sans-serif"
"""For `fontname`. An SVG's viewer takes each character from the first of these that has it."""

MAX_SECONDS = 60

# Graphviz reads escapes such as \N, and entities such as &lt;, even inside quotes.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n", "\r": "", "\t": " "})
_NOT_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_HAN = re.compile("[\u4e00-\u9fff]")

# Graphviz is not thread-safe, cannot be interrupted and chatters on stderr, so it runs apart.
_PROGRAM = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog=sys.argv[2]))
"""


def quote(text: str) -> str:
    """A DOT string that shows `text` as it is, in any node shape but `record`."""
    return '"' + _NOT_XML.sub("\ufffd", text.translate(_ESCAPES)) + '"'


def attributes(**values: object) -> str:
    """A DOT attribute list, with every value quoted."""
    return "[" + ", ".join(f"{name}={quote(str(value))}" for name, value in values.items()) + "]"


def draw(dot: str, format: Literal["svg", "png"] = "svg", layout: str = "dot") -> bytes:
    """Lay out and render a graph. It blocks. DOT can name files, so never pass a user's own."""
    require_extra("graphs", "pygraphviz", "Drawing")
    if format == "png" and (han := _HAN.search(dot)) and not _has_font(han[0]):
        message = (
            "This machine has no Chinese font, so a PNG would show empty boxes. "
            "Draw an SVG, or install a font such as fonts-noto-cjk."
        )
        raise ColonyError("invalid_input", message)
    command = [sys.executable, "-P", "-c", _PROGRAM, format, layout]
    try:
        done = subprocess.run(command, input=dot.encode(), capture_output=True, timeout=MAX_SECONDS)
    except subprocess.TimeoutExpired:
        message = f"The graph was not laid out within {MAX_SECONDS} seconds. Draw fewer nodes."
        raise ColonyError("too_large", message) from None
    if done.returncode or not done.stdout:
        message = "Graphviz could not draw the graph. Check its DOT and the name of the layout."
        raise ColonyError("invalid_input", message)
    return done.stdout


def _has_font(character: str) -> bool:
    if not shutil.which("fc-list"):
        return sys.platform == "darwin"  # which always has one
    command = ["fc-list", f":charset={ord(character):x}"]
    return bool(subprocess.run(command, capture_output=True).stdout)

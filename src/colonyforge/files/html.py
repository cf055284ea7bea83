"""The text that a browser would show of a page."""

import re
from html.parser import HTMLParser

_SOFT = "\n\n\n"  # the edge of a paragraph, which a list item or a table cell may make needless


class _Page(HTMLParser):
    """Gathers the text that a browser would show."""

    UNSEEN = re.compile("script|style|template|noscript|svg|iframe")
    BLOCK = re.compile(
        "p|div|h[1-6]|title|section|article|header|footer|nav|main|aside|blockquote|pre|table"
        "|[oud]l|hr|form|figure|figcaption|address|details|summary|body"
    )
    LINE = re.compile("tr|li|d[td]|option|caption")

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.unseen: list[str] = []
        self.preformatted = False
        self.cells = 0
        self.opened = False
        """A heading, item or cell has begun, and has no words yet."""
        self.raised = False
        self.after_link = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if self.UNSEEN.fullmatch(tag):
            self.unseen += [tag] * (tag not in self.unseen)
        elif self.unseen:
            return
        elif tag in ("p", "div"):
            self.parts += [_SOFT] * (not self.opened)
        elif self.BLOCK.fullmatch(tag):
            self.preformatted |= tag == "pre"
            level = int(tag[1]) if tag[1:].isdigit() else int(tag == "title")
            self.parts.append("\n\n" + "#" * level + " " * bool(level))
            self.opened = bool(level)
        elif tag == "br":
            self.parts.append("\n")
        elif self.LINE.fullmatch(tag):
            self._open("\n- " if tag == "li" else "\n")
            self.cells *= tag != "tr"
        elif tag in ("td", "th"):
            self._open(" | " if self.cells else "")
            self.cells += 1
        elif tag in ("a", "button") and self.after_link:
            self.handle_data(" ")
        elif tag == "del":  # often left open, so its words are marked and never dropped
            self.handle_data("[deleted: ")
        elif tag == "sup":
            self.raised = True

    def _open(self, mark: str) -> None:
        while self.parts[-1:] == [_SOFT]:
            self.parts.pop()
        self.parts += [mark] * bool(mark)
        self.opened = True

    def handle_endtag(self, tag: str) -> None:
        if tag in self.unseen:
            del self.unseen[self.unseen.index(tag) :]
        elif not self.unseen and self.BLOCK.fullmatch(tag):
            self.preformatted &= tag != "pre"
            self.parts.append(_SOFT if tag in ("p", "div") else "\n\n")
        elif tag == "del":
            self.handle_data("]")
        self.raised &= tag != "sup"
        self.after_link |= tag in ("a", "button")

    def handle_data(self, data: str) -> None:
        if not self.preformatted:
            data = re.sub(r"\s+", " ", data)
            if not self.parts or self.parts[-1][-1:] in " \n":
                data = data.lstrip()
        if data and not self.unseen:
            self.parts.append(raised("".join(self.parts[-1:]), data) if self.raised else data)
            self.opened = self.raised = self.after_link = False


def raised(before: str, text: str) -> str:
    """A superscript on the line, so that 10³ is not 103, and a note's number ends no word."""
    if before[-1:].isdigit() and re.match(r"[-−+]?\d", text):
        return f"^{text}"
    return f"[{text}]" if text.isdigit() and before.endswith((".", ",", "”", '"')) else text


def html_text(markup: str) -> str:
    page = _Page()
    # A browser takes any `<![...]>` for a comment, where the parser fails on all but a few.
    page.feed(markup.replace("<![", "<! ["))
    page.close()
    return tidy("".join(page.parts))


def tidy(text: str) -> str:
    lines = "\n".join(line.rstrip() for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", lines).strip("\n") + "\n"

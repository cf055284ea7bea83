"""The text that a browser would show of a page."""

import re
from html.parser import HTMLParser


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


def html_text(markup: str) -> str:
    page = _Page()
    # A browser takes any `<![...]>` for a comment, where the parser fails on all but a few.
    page.feed(markup.replace("<![", "<! ["))
    page.close()
    return tidy("".join(page.parts))


def tidy(text: str) -> str:
    lines = "\n".join(line.rstrip() for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", lines).strip("\n") + "\n"

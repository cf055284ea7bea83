"""The text that a browser would show of a page."""

import re
from collections import defaultdict
from html.parser import HTMLParser

_SOFT = "\n\n\n"  # the edge of a paragraph, which a list item or a table cell may make needless


class _Page(HTMLParser):
    """Gathers the text that a browser would show."""

    UNSEEN = re.compile("script|style|template|noscript|svg|iframe")
    BLOCK = re.compile(
        "p|div|h[1-6]|title|section|article|header|footer|nav|main|aside|blockquote|pre|table"
        "|[oud]l|hr|form|figure|figcaption|address|details|summary|body"
    )
    HIDEABLE = re.compile("div|span|section|aside|nav|del")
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
        self.open: defaultdict[str, list[int | None]] = defaultdict(list)
        """For each open element that is hidden, where its parts begin."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self.HIDEABLE.fullmatch(tag):
            self.open[tag].append(len(self.parts) if _is_hidden(tag, dict(attrs)) else None)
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
        elif tag == "sup":
            self.raised = True

    def _open(self, mark: str) -> None:
        while self.parts[-1:] == [_SOFT]:
            self.parts.pop()
        self.parts += [mark] * bool(mark)
        self.opened = True

    def handle_endtag(self, tag: str) -> None:
        # Only its end tag removes a hidden element, so one left open cannot swallow the page.
        if self.open.get(tag) and (start := self.open[tag].pop()) is not None:
            del self.parts[start:]
        if tag in self.unseen:
            del self.unseen[self.unseen.index(tag) :]
        elif not self.unseen and self.BLOCK.fullmatch(tag):
            self.preformatted &= tag != "pre"
            self.parts.append(_SOFT if tag in ("p", "div") else "\n\n")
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


def _is_hidden(tag: str, attributes: dict[str, str | None]) -> bool:
    """A tab or a folded section is only a click away, and is part of the page."""
    if (
        attributes.get("role") in ("tabpanel", "region")
        or attributes.get("hidden") == "until-found"
    ):
        return False
    style = (attributes.get("style") or "").replace(" ", "").lower()
    return tag == "del" or "hidden" in attributes or "display:none" in style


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

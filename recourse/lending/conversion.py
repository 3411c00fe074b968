"""Turn a letter as text into a page, or a page into text, adding no words."""

import re
from html import escape
from html.parser import HTMLParser

_PAGE = """<!doctype html>
<html>
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
</head>
<body>
<pre style="white-space: pre-wrap; font: 11.5pt/1.5 Georgia, serif">
{text}</pre>
</body>
</html>
"""
_UNSEEN = {"title", "style", "script", "template"}
_LINES = {"br", "li", "tr", "dt", "dd", "div"}
_PARAGRAPHS = {
    "p", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "dl", "table", "pre", "hr", "header",
    "footer", "section", "article", "address", "blockquote",
}  # fmt: skip


def as_page(text: str, title: str) -> str:
    """Return a page that shows `text` as it is."""
    return _PAGE.format(title=escape(title), text=escape(text, quote=False))


def as_text(page: str) -> str:
    """Return the words that a page shows, keeping its paragraphs and lists."""
    reader = _TextReader()
    reader.feed(page)
    reader.close()
    lines = (" ".join(line.split()) for line in "".join(reader.pieces).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip() + "\n"


class _TextReader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._unseen = False
        self._preformatted = False
        self._counts: list[int | None] = []  # of the items in each open list, if it is numbered

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen |= tag in _UNSEEN
        self._preformatted |= tag == "pre"
        if tag in _PARAGRAPHS | _LINES:
            self.pieces.append("\n\n" if tag in _PARAGRAPHS else "\n")
        if tag in ("ol", "ul"):
            self._counts.append(0 if tag == "ol" else None)
        elif tag == "li":
            self.pieces.append(self._bullet())
        elif tag in ("td", "th"):
            self.pieces.append(" ")

    def handle_endtag(self, tag: str) -> None:
        self._unseen &= tag not in _UNSEEN
        self._preformatted &= tag != "pre"
        if tag in _PARAGRAPHS or tag == "div":
            self.pieces.append("\n\n" if tag in _PARAGRAPHS else "\n")
        if tag in ("ol", "ul") and self._counts:
            self._counts.pop()

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self.pieces.append(data if self._preformatted else data.replace("\n", " "))

    def _bullet(self) -> str:
        if not self._counts or self._counts[-1] is None:
            return "- "
        self._counts[-1] += 1
        return f"{self._counts[-1]}. "

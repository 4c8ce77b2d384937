"""Turns an HTML body into the text that its reader saw."""

import html
import re
import unicodedata

from bs4 import BeautifulSoup
from bs4.element import NavigableString, Tag

_BLOCKS = "p|div|li|ul|ol|tr|table|blockquote|pre|h1|h2|h3|h4|h5|h6|br|hr"
# A ticket that mentions a <div>, or signs off with <ann@example.com>, is not HTML.
_HTML = re.compile(
    rf"(?i)</(?:{_BLOCKS}|html|body|span|a|b|i|u|em|strong|font|code)>|<br ?/?>|\A\s*<(?:p|div|html|img)[\s>]"
)
_LAID_OUT = re.compile(rf"(?i)<(?:{_BLOCKS})[\s/>]")
_ENTITY = re.compile(r"&(?:amp|nbsp|lt|gt|quot|apos|#\d{1,6}|#x[0-9a-fA-F]{1,5});")
_INVISIBLE = re.compile("[\x00\u200b\ufeff]")
_LINE, _BLOCK = "\x00", "\ufeff"  # free to mark breaks, once they are out of the text
_MARKS = {**dict.fromkeys(_BLOCKS.split("|"), _BLOCK), "td": " ", "th": " ", "br": ""}


def readable(text: str) -> str:
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).replace("\r\n", "\n")
    if not _HTML.search(text):
        return _ENTITY.sub(lambda match: html.unescape(match[0]), text).strip()
    # The parser rejects some of the <![…]> sections that Outlook writes.
    soup = BeautifulSoup(re.sub(r"<!\[[^<>]*>?", "", text), "html.parser")
    pieces: list[str] = []
    inside: list[Tag] = [soup]
    keep_lines = 0 if _LAID_OUT.search(text) else 1
    for node in soup.descendants:
        while inside[-1] is not node.parent:
            keep_lines -= inside[-1].name == "pre"
            pieces.append(_MARKS.get(inside.pop().name, ""))
        if isinstance(node, Tag):
            inside.append(node)
            keep_lines += node.name == "pre"
            pieces.append(_LINE if node.name == "br" else _MARKS.get(node.name, ""))
        elif type(node) is NavigableString and inside[-1].name != "title":  # no comment, script or style
            pieces.append(node.replace("\n", _LINE) if keep_lines else node)
    text = re.sub(f"(?:{_LINE} ?)?(?:{_BLOCK} ?)+", _LINE, " ".join("".join(pieces).split()))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.strip() for line in text.split(_LINE))).strip()

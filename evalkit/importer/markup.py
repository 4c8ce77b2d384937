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
_ELEMENTS = (
    f"{_BLOCKS}|a|abbr|address|area|article|aside|b|base|big|body|button|caption|center|cite|code|col|colgroup|dd|del"
    "|details|dl|dt|em|figcaption|figure|font|footer|form|head|header|html|i|img|input|ins|kbd|label|link|main|mark"
    "|meta|nav|noscript|picture|q|s|samp|script|section|small|span|strike|strong|style|sub|summary|sup|svg|tbody|td"
    "|tfoot|th|thead|time|title|tt|u|wbr|xml"
)
# The parser would swallow List<String> or <ann@example.com>.
_NO_TAG = re.compile(rf"(?i)<(?=/?[a-z])(?!/?(?:(?:{_ELEMENTS})[\s/>]|\w+:\w+[\s/>]|[\w-]+ [\w-]+=))")
_QUOTED_CODE = re.compile(r"(?i)\w <(?:script|style)\b")
_ENTITY = re.compile(r"&(?:amp|nbsp|lt|gt|quot|apos|#\d{1,6}|#x[0-9a-fA-F]{1,5});")
_INVISIBLE = re.compile("[\x00\u200b\ufeff]")
_LINE, _BLOCK = "\x00", "\ufeff"  # free to mark breaks, once they are out of the text
_MARKS = {**dict.fromkeys(_BLOCKS.split("|"), _BLOCK), "td": " ", "th": " ", "br": ""}


def is_html(text: str) -> bool:
    return bool(_HTML.search(text))


def readable(text: str) -> str:
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).replace("\r\n", "\n")
    if not is_html(text):
        return _ENTITY.sub(lambda match: html.unescape(match[0]), text).strip()
    text = re.sub(r"(?i)(<br ?/?>) *\n", r"\1", text)
    is_prose = not text.lstrip().startswith("<")  # with some tags in it
    text = _NO_TAG.sub("&lt;", text)
    if is_prose and _QUOTED_CODE.search(text):
        text = re.sub(r"(?i)<(?=/?(?:script|style)\b)", "&lt;", text)
    # The parser rejects some of the <![…]> sections that Outlook writes.
    soup = BeautifulSoup(re.sub(r"<!\[[^<>]*>?", "", text), "html.parser")
    pieces: list[str] = []
    inside: list[Tag] = [soup]
    keep_lines = int(is_prose or not _LAID_OUT.search(text))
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

"""The parts of every view. Anything that is not Markup is escaped, so users' text stays text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from markupsafe import Markup, escape

from evalkit import formatting

STYLE = f"<style>{Path(__file__).with_name('style.css').read_text(encoding='utf-8')}</style>"
# Okabe and Ito's colours, which colour-blind readers can tell apart, with a grey for their yellow.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#8c8c8c")
_SIGNS = {"pass": "✓", "fail": "✗", "inconclusive": "?"}


@dataclass(repr=False)
class View:
    data: str

    def _repr_html_(self) -> str:
        return self.data

    def __repr__(self) -> str:
        return "<a view: open this notebook in Jupyter to see it>"


def joined(parts: Any) -> Markup:
    if isinstance(parts, Markup):
        return parts
    if isinstance(parts, str | int):
        return escape(formatting.printable(str(parts).replace("\r\n", "\n")))
    return Markup().join(map(joined, parts or ()))


def tag(name: str, *children: Any, **attributes: str) -> Markup:
    """tag("p.soft", ...) is <p class="soft">...</p>."""
    name, *classes = name.split(".")
    pairs = ({"class": " ".join(classes)} if classes else {}) | attributes
    given = "".join(f' {key.replace("_", "-")}="{joined(value)}"' for key, value in pairs.items())
    return Markup(f"<{name}{given}>{joined(children)}</{name}>")


def view(*parts: Any) -> View:
    return View(STYLE + str(tag("div.ek.tex2jax_ignore.mathjax_ignore", *parts)))


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]], kind: str = "stack", most: int | None = None) -> Markup:
    """A "stack" table becomes a list of cards on a phone. Rows past `most` fold away."""
    rows = list(rows)
    if most and len(rows) > most + 2:
        return joined(
            [table(header, rows[:most], kind), fold(f"{len(rows) - most:,} more", table(header, rows[most:], kind))]
        )
    titles = [joined(title).replace(Markup(" <small>"), ": ").striptags() for title in header] or [""] * len(rows[0])
    body = (tag("tr", (tag("td", labelled(*pair)) for pair in zip(titles, row, strict=True))) for row in rows)
    head = tag("thead", tag("tr", (tag("th", title) for title in header))) if header else None
    return tag("div.scroll", tag(f"table.{kind}", head, tag("tbody", body)))


def labelled(title: str, cell: Any) -> Markup:
    return tag("div", cell, data_label=title)


def facts(pairs: Mapping[str, Any]) -> Markup:
    return table([], [[tag("span.soft", name), value] for name, value in pairs.items() if value], "facts")


def fold(title: Any, *content: Any, opened: bool = False) -> Markup:
    return tag("details", tag("summary", title), content, **({"open": ""} if opened else {}))


def bullets(items: Iterable[Any]) -> Markup:
    return tag("ul", (tag("li", item) for item in items))


def colours(names: Iterable[str]) -> dict[str, str]:
    return {name: COLOURS[i % len(COLOURS)] for i, name in enumerate(names)}


def who(name: str, colour: str) -> Markup:
    return tag("span.who", name, style=f"--colour:{colour}")


def mark(result: str, words: str | None = None) -> Markup:
    return tag(f"span.mark.{result}", " ".join(filter(None, [_SIGNS.get(result), result if words is None else words])))


def breakable(name: str) -> Markup:
    """Lets a long_snake_case name wrap in a narrow column."""
    return joined(name).replace("_", Markup("_<wbr>"))


def figure(words: str) -> Markup:
    return tag("span.figure", words)


def rate(metric: Mapping[str, Any], colour: str) -> Markup:
    """The count, the rate and the interval, in words and drawn."""
    if metric.get("value") is None:
        return figure("–")
    low, high, value = (metric[key] * 100 for key in ("low", "high", "value"))
    marks = tag("i", style=f"left:{low:.0f}%;width:{high - low:.0f}%"), tag("b", style=f"left:{value:.0f}%")
    words = formatting.rate(metric) if "of" in metric else formatting.estimate(metric)
    return joined([figure(words), tag("span.bar", marks, style=f"--colour:{colour}")])


def said(words: str, kind: str = "plain", most: int | None = 3000) -> Markup:
    """A ticket or an output, with its line breaks."""
    return tag(f"div.said.{kind}", words if most is None else formatting.clip(words, most), dir="auto")


def case_link(id: str) -> Markup:
    return tag("a.figure", formatting.clip(id, 40), href=f"#case={quote(id, safe='')}")


def case_links(ids: Sequence[str], most: int = 6) -> Markup:
    rest = f" and {len(ids) - most:,} more" if len(ids) > most else ""
    return joined([Markup(", ").join(map(case_link, ids[:most])), rest])

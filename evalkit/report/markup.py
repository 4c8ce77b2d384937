"""The parts of every view. Anything that is not Markup is escaped, so users' text stays text."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from pathlib import Path
from typing import Any

from markupsafe import Markup, escape

from evalkit import formatting

STYLE = f"<style>{Path(__file__).with_name('style.css').read_text(encoding='utf-8')}</style>"
# Okabe and Ito's colours, which colour-blind readers can tell apart, with purple and grey for black and yellow.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6a3d9a", "#8c8c8c")
_SIGNS = {"pass": "✓", "fail": "✗", "inconclusive": "?"}
_MOST_IDS = 5000  # in one link


@dataclass(repr=False)
class View:
    """What a notebook shows as HTML."""

    data: str

    def _repr_html_(self) -> str:
        return self.data

    def __repr__(self) -> str:
        return "<a view: open this notebook in Jupyter to see it>"


def joined(parts: Any) -> Markup:
    if isinstance(parts, Markup):
        return parts
    if isinstance(parts, View):
        return Markup(parts.data.replace(STYLE, ""))
    if isinstance(parts, str | int):
        return escape(formatting.printable(str(parts).replace("\r\n", "\n")))
    return Markup().join(map(joined, parts or ()))


def tag(name: str, /, *children: Any, **attributes: str) -> Markup:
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


def caution(*words: Any) -> Markup:
    return tag("div.banner.caution", words)


def bullets(items: Iterable[Any]) -> Markup:
    return tag("ul", (tag("li", item) for item in items))


def colours(names: Iterable[str]) -> dict[str, str]:
    return {name: COLOURS[i % len(COLOURS)] for i, name in enumerate(names)}


def colours_in(frame: Any) -> dict[str, str]:
    """A frame's `attrs` outlast filtering and sorting, so a candidate that is listed there keeps its colour."""
    present = frame["candidate"].dropna().astype(str) if "candidate" in frame else []
    return colours(dict.fromkeys([*frame.attrs.get("candidates", []), *present]))


def who(name: str, colour: str) -> Markup:
    return tag("span.who", name, style=f"--colour:{colour}")


def mark(result: str, words: str | None = None) -> Markup:
    return tag(f"span.mark.{result}", " ".join(filter(None, [_SIGNS.get(result), result if words is None else words])))


def breakable(name: str) -> Markup:
    """Lets a long_snake_case name wrap in a narrow column."""
    return joined(name).replace("_", Markup("_<wbr>"))


def figure(words: str) -> Markup:
    return tag("span.figure", words)


def rate(metric: Mapping[str, Any], colour: str = COLOURS[0]) -> Markup:
    """The count, the rate and the interval, in words and drawn."""
    if metric.get("value") is None or isnan(metric["value"]):
        return figure("–")
    low, high, value = (metric[key] * 100 for key in ("low", "high", "value"))
    marks = tag("i", style=f"left:{low:.0f}%;width:{high - low:.0f}%"), tag("b", style=f"left:{value:.0f}%")
    words = formatting.rate(metric) if "of" in metric else formatting.estimate(metric)
    return joined([figure(words), tag("span.bar", marks, style=f"--colour:{colour}")])


def said(words: str, kind: str = "plain", most: int | None = 3000) -> Markup:
    """A ticket or an output, with its line breaks."""
    return tag(f"div.said.{kind}", words if most is None else formatting.clip(words, most), dir="auto")


def cases(words: Any, ids: Sequence[str], candidate: str | None = None, about: str = "") -> Markup:
    """Words that stand for some cases. A page that lists those cases makes them a link; elsewhere they stay words."""
    if not len(ids):
        return joined(words)
    wanted = {"ids": list(ids[:_MOST_IDS]), "of": len(ids), "candidate": candidate, "about": about}
    return Markup('<a data-cases="{}">{}</a>').format(json.dumps(wanted), joined(words))


def case_link(id: str) -> Markup:
    return tag("span.figure", cases(formatting.clip(id, 40), [id]))


def case_links(ids: Sequence[str], most: int = 6, candidate: str | None = None, about: str = "") -> Markup:
    """a, b and 11 more"""
    first = Markup(", ").join(map(case_link, ids[:most]))
    if len(ids) <= most:
        return first
    return joined([first, " ", cases(figure(f"and {len(ids) - most:,} more"), ids, candidate, about)])


def file_link(path: Path) -> Markup:
    """A page makes it a link. A notebook cannot, since it does not know where it is saved."""
    return Markup('<a data-file="{}">{}</a>').format(path.resolve(), joined(str(Path(*path.parts[-3:]))))

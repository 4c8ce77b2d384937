"""Makes links of what the views marked. Only the whole page knows which cases have a row, so no link is dead.

A link to cases points at a notice above their table, and the rows carry the notice's class. So a style rule is enough
to show just those rows where scripts do not run. The patterns match our own markup only, since users' text is escaped.
"""

import json
import os
import re
from collections import defaultdict
from html import unescape
from itertools import count
from pathlib import Path
from urllib.parse import quote, unquote

from markupsafe import Markup

from evalkit.formatting import plural
from evalkit.report.markup import tag

_TABLE = re.compile(r'<div class="rows"( data-page="\d+">)(.*?</table>)', re.DOTALL)
_ROW = re.compile(r'<tr data-case="([^"]*)" data-candidate="([^"]*)"')
_CASES = re.compile(r'<a data-cases="([^"]*)">')
_FILE = re.compile(r'<a data-file="([^"]*)">')


def link_files(html: str, folder: Path) -> str:
    """For a page in that folder."""

    def link(found: re.Match[str]) -> str:
        return f'<a href="{quote(Path(os.path.relpath(unescape(found[1]), folder.resolve())).as_posix())}">'

    return _FILE.sub(link, html)


def link_cases(html: str) -> str:
    """Links lead to the page's first table of cases."""
    table = _TABLE.search(html)
    rows = _ROW.findall(table[2]) if table else []
    rows_of = defaultdict(list)
    for at, (id, _) in enumerate(rows):
        rows_of[id].append(at)
    notices: dict[str, tuple[str, list[int]]] = {
        _case_anchor(id): (f"Showing the case {unquote(id)}.", found) for id, found in rows_of.items()
    }
    anchors: dict[str, str] = {}

    def link(found: re.Match[str]) -> str:
        wanted = json.loads(unescape(found[1]))
        candidate = quote(wanted["candidate"] or "")
        mine = [
            at
            for id in wanted["ids"]
            for at in rows_of.get(quote(id), [])
            if not candidate or rows[at][1] in ("", candidate)
        ]
        if not mine:
            return "<a>"
        if wanted["of"] == 1 and not candidate:
            return f'<a href="#{_case_anchor(rows[mine[0]][0])}">'
        anchor = anchors.setdefault(found[1], f"only-{len(anchors) + 1}")
        notices[anchor] = (
            _notice(len({rows[at][0] for at in mine}), wanted["of"], wanted["candidate"], wanted["about"]),
            mine,
        )
        return f'<a href="#{anchor}">'

    html = _CASES.sub(link, html)
    return _TABLE.sub(lambda found: _with_notices(found, notices), html, count=1)


def _case_anchor(quoted_id: str) -> str:
    return "case=" + quoted_id.replace("/", "%2F")


def _notice(here: int, of: int, candidate: str | None, about: str) -> str:
    cases = plural(of, "case") if here == of else f"{here:,} of {plural(of, 'case')}"
    what = ", ".join(filter(None, [candidate, about]))
    return f"Showing {cases}{': ' if what else ''}{what}.{'' if here == of else ' The others have no row here.'}"


def _with_notices(table: re.Match[str], notices: dict[str, tuple[str, list[int]]]) -> str:
    everything = tag("a", "Show all", href="#all")
    parts = [tag("p.only.absent", "That case has no row in this table. ", everything, data_rows="none")]
    classes, rules = defaultdict(list), []
    for number, (anchor, (words, rows)) in enumerate(notices.items()):
        name = f"s{number}"
        parts.append(tag(f"p.only.{name}", words, " ", everything, id=anchor, data_rows=name))
        rules.append(f":not(.live)>.{name}:target~* .{name}")
        for at in rows:
            classes[at].append(name)
    position = count()
    content = _ROW.sub(lambda row: f'{row[0]} class="{" ".join(classes[next(position)])}"', table[2])
    style = "".join(f"{rule}{{--row:var(--chosen)}}" for rule in rules)
    return f'<div class="rows" id="all"{table[1]}<style>{style}</style>{Markup().join(parts)}{content}'

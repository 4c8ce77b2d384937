"""The explore notebook's widgets. Each button is one call on the run."""

from collections.abc import Callable
from typing import Any

import ipywidgets as w
import pandas as pd

from evalkit import formatting
from evalkit.analysis.audit import audit
from evalkit.errors import EvalkitError
from evalkit.importer.destination import has_production
from evalkit.report import markup
from evalkit.report.markup import tag
from evalkit.results import Run, inside
from evalkit.suite.case import ticket_text
from evalkit.suite.folder import Suite
from evalkit.workbench.controls import STYLE, References, column, field, html, offer, row
from evalkit.workbench.edits import after_edits, unseen_changes, waiting_tickets
from evalkit.workbench.effect import Edit
from evalkit.workbench.filters import FAILED, SUSPECT, Choice, Filters
from evalkit.workbench.ticket_view import case_view, marked, tried_view
from evalkit.workbench.trying import callable_candidates, input_keys, suite_of

_PAGE = 200


class Workbench:
    """`run` is the run as re-scored after the last edit, and `rows` are the trials that the filters select."""

    def __init__(self, run: Run) -> None:
        self.run, self._busy = after_edits(run), False
        self._scores, self._outcome = w.HTML(), w.HTML().add_class("ek-outcome")
        self._tabs = w.Tab()
        rescore = self._button("Re-score", self._rescore, style="")
        rescore.tooltip = "Score the stored outputs by the suite's files as they are now"
        top = row(column(self._scores, flex="1 1 400px"), rescore, align="flex-start")
        self._box = w.VBox([w.HTML(markup.STYLE + STYLE), top, self._tabs, self._outcome])
        for name in ("ek-bench", "tex2jax_ignore", "mathjax_ignore"):
            self._box.add_class(name)
        suite = self._build()
        if suite and (changes := unseen_changes(inside(self.run), suite)):
            self._tell(f"The suite has changed since this run ({changes}). Press Re-score before you edit.")

    @property
    def rows(self) -> pd.DataFrame:
        return self._filters.rows(self._choice())

    def audit(self) -> markup.View:
        """What `evalkit.audit` finds in the run's suite as it is now."""
        run = inside(self.run)
        try:
            findings = audit(suite_of(run), reveal=run.reveal)
        except EvalkitError as error:
            return markup.view(tag("div.banner.caution", str(error)))
        rows = [
            [markup.mark("fail", level) if level == "problem" else tag("span.soft", level), message]
            for level, message in zip(findings["level"], findings["message"], strict=True)
        ]
        return markup.view(markup.table([], rows) if rows else tag("p", "The audit finds nothing."))

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self._box._repr_mimebundle_(**options) | {"text/plain": "<the workbench: run this cell in JupyterLab>"}

    def _build(self) -> Suite | None:
        """A run is worth reading even where its suite is gone."""
        tabs, suite = {"Tickets": self._tickets_tab()}, None
        self._waiting: dict[str, str] | None = None
        try:
            suite = suite_of(inside(self.run))
            tabs |= {"Waiting for a label": self._waiting_tab(), "A new ticket": self._new_ticket_tab(suite)}
        except EvalkitError as error:
            self._tell(f"The cases can be read, but not edited. {error}")
        self._tabs.children, self._tabs.titles = list(tabs.values()), list(tabs)
        self._refresh()
        return suite

    def _tell(self, words: str, kind: str = "caution") -> None:
        self._outcome.value = html(tag(f"div.banner.minor.prose.{kind}", words, style="max-width:none"))

    def _button(self, title: str, act: Callable[[], Edit | None], style: str = "primary") -> Any:
        button = w.Button(description=title, button_style=style, layout=w.Layout(width="auto", flex="none"))

        def click(_: Any) -> None:
            button.disabled = True
            self._tell("Working…", "plain")
            try:
                edit = act()
                if edit:
                    self.run = edit.run
                    self._refresh()
                    self._refresh_waiting()
                self._outcome.value = edit._repr_html_() if edit else ""
            except Exception as error:  # JupyterLab would only log it, out of sight
                self._tell(str(error) if isinstance(error, EvalkitError) else repr(error), "fail")
            finally:
                button.disabled = False

        button.on_click(click)
        return button

    def _rescore(self) -> None:
        self.run, chosen = self.run.score(), {name: control.value for name, control in self._controls.items()}
        self._build()  # the labels may be others now
        for name, control in self._controls.items():
            if name == "text" or chosen[name] in dict(control.options).values():
                control.value = chosen[name]

    def _tickets_tab(self) -> Any:
        titles = {"candidate": "Candidate", "outcome": "Show", "slice": "Slice", "confusion": "Reference → answer"}
        self._controls = {name: field(w.Dropdown, title, 130) for name, title in titles.items()}
        self._controls["text"] = field(w.Text, "Search", 130, placeholder="words, or an id")
        self._count, self._case = w.HTML().add_class("ek-count"), w.HTML().add_class("ek-case")
        self._list = w.Select(rows=16, layout=w.Layout(width="auto")).add_class("ek-list")
        self._page = w.Dropdown(layout=w.Layout(width="auto"))
        self._references = References(inside(self.run).config)
        self._critical = w.Checkbox(description="critical", indent=False, layout=w.Layout(width="80px"))
        self._why = field(w.Text, "Why", 260, placeholder="may show in reports: name nobody")
        self._form = w.VBox(
            [row(*self._references.controls.values(), self._critical), row(self._why, self._button("Save", self._save))]
        )
        for control in (*self._controls.values(), self._page):
            control.observe(self._filter, "value")
        self._list.observe(lambda _: None if self._busy else self._read(), "value")
        left, right = (
            column(self._count, self._list, self._page, flex="1 1 240px"),
            column(self._case, self._form, flex="2 1 420px"),
        )
        return w.VBox([row(*self._controls.values()), row(left, right, align="flex-start")])

    def _choice(self) -> Choice:
        return Choice(**{name: control.value for name, control in self._controls.items()})

    def _refresh(self) -> None:
        run, controls = inside(self.run), self._controls
        self._filters = filters = Filters(run)
        self._scores.value = html(self._scoreboard())
        self._busy, is_new = True, not controls["outcome"].options
        offer(controls["candidate"], [("All", ""), *((name, name) for name in run.candidates)])
        offer(controls["outcome"], [("All trials", ""), *((key, key) for key in filters.outcomes[run.candidates[0]])])
        offer(controls["slice"], [("All", ""), *((f"{k} ({len(v):,})", k) for k, v in filters.slices.items())])
        pairs = [(f"{pair} ({sum(map(len, at.values())):,})", pair) for pair, at in filters.confusions.items()]
        offer(controls["confusion"], [("Any", ""), *pairs[:500]])
        if is_new and len(filters.cases(Choice(outcome=FAILED))):
            controls["outcome"].value = FAILED
        self._busy = False
        self._filter()

    def _scoreboard(self) -> Any:
        summary = self.run.summary()
        colours = markup.colours(summary["candidates"])
        cells = [
            [
                markup.who(name, colours[name]),
                " ",
                result["verdict"] and markup.mark(result["verdict"]),
                tag("div", markup.rate(result["metrics"]["passed"], colours[name])),
            ]
            for name, result in summary["candidates"].items()
        ]
        held_out = summary["suite"]["held_out"]
        about = [f"{summary['suite']['name']}: trials passed", summary["partial"]]
        about += [
            f"{held_out:,} held-out cases are {'revealed' if summary['revealed'] else 'counted, not listed'}"
        ] * bool(held_out)
        return [tag("small", " · ".join(filter(None, about))), tag("div.row", (tag("div", cell) for cell in cells))]

    def _filter(self, change: Any = None) -> None:
        if self._busy:
            return
        self._busy, run, choice = True, inside(self.run), self._choice()
        cases, names = self._filters.cases(choice).tolist(), run.named(choice.candidate or None)
        starts = range(0, len(cases), _PAGE)
        if not change or change.owner is not self._page:
            offer(self._page, ((f"Cases {at + 1:,} to {min(at + _PAGE, len(cases)):,}", at) for at in starts))
            self._page.index = self._page.index if not change else 0 if starts else None
        self._page.layout.display = None if len(starts) > 1 else "none"

        def line(i: int) -> tuple[str, str]:
            case, passed = run.cases[i], all(run.rates[name].passes[i] == run.k for name in names)
            return f"{'✓' if passed else '✗'} {case.id} · {case.ticket[:200]}", case.id

        offer(self._list, map(line, cases[self._page.value or 0 :][:_PAGE]))
        if change and cases:  # else the list would open scrolled past its best
            self._list.index = 0
        self._count.value = html(tag("small", f"{len(cases):,} of {formatting.plural(len(run.shown), 'case')}"))
        self._busy = False
        self._read()

    def _read(self) -> None:
        run, id, suspects = inside(self.run), self._list.value, self._filters.suspects
        self._form.layout.display = "none" if id is None else None
        if id is None:
            self._case.value = html(tag("p.soft", "No case matches these filters."))
            return
        index, choice = run.stored.index[id], self._choice()
        doubt = None
        if id in suspects.index and suspects["likely"][id]:
            doubt = tag("div.banner.caution", f"The reference may be wrong: {suspects['why'][id]}")
        elif choice.slice == SUSPECT:
            doubt = tag("p.soft", f"Weak evidence against the reference: {suspects['why'][id]}")
        self._case.value = html(case_view(run, index, run.named(choice.candidate or None)), doubt)
        self._references.show(run.cases[index].expected)
        self._critical.value, self._why.value = run.cases[index].critical, ""

    def _save(self) -> Edit:
        changes = self._references.changes or None
        return self.run.edit(self._list.value, expected=changes, critical=self._critical.value, why=self._why.value)

    def _waiting_tab(self) -> Any:
        references, ticket = References(inside(self.run).config), w.HTML()
        self._queue = queue = w.Select(rows=10, layout=w.Layout(width="300px"))
        add = self._button("Add as a case", lambda: self.run.label(queue.value, references.changes))
        form = row(*references.controls.values(), add)

        def read(_: Any = None) -> None:
            words = (self._waiting or {}).get(queue.value)
            ticket.value = html(marked(words) if words else tag("p.soft", "No open row is waiting for a label."))
            form.layout.display = queue.layout.display = None if words else "none"
            references.show({})

        queue.observe(read, "value")
        self._waiting, hidden = waiting_tickets(inside(self.run))
        self._offer_waiting(self._waiting)
        read()
        note = f"Held out, and waiting too: {formatting.plural(hidden, 'row')}. To label those, use evalkit explore --reveal."
        panel = row(column(queue, flex="0 1 auto"), column(ticket, form, flex="2 1 420px"), align="flex-start")
        return w.VBox([panel, w.HTML(html(tag("small", note)) if hidden else "")])

    def _refresh_waiting(self) -> None:
        if self._waiting is not None:
            self._waiting, _ = waiting_tickets(inside(self.run))
            self._offer_waiting(self._waiting)

    def _offer_waiting(self, tickets: dict[str, str]) -> None:
        offer(self._queue, ((f"{id} · {ticket[:200]}", id) for id, ticket in list(tickets.items())[:_PAGE]))

    def _new_ticket_tab(self, suite: Suite) -> Any:
        config, keys = suite.config, input_keys(suite)
        parts = {key: field(w.Textarea, key if len(keys) > 1 else "Ticket", 300, rows=4) for key in keys or ["text"]}
        names = callable_candidates(inside(self.run), suite)
        names += [name for name, candidate in config.candidates.items() if not candidate.recorded and name not in names]
        candidate, answer = field(w.Dropdown, "Candidate to try", options=names), w.HTML().add_class("ek-tried")
        expected, predicted = References(config, "Right {}"), References(config, "Production's {}")
        people = field(w.Text, "People to take out", placeholder="Ann Lee, Bo Chen")
        why = field(w.Text, "What went wrong", 300)
        critical = w.Checkbox(description="critical", indent=False, layout=w.Layout(width="80px"))

        def ticket() -> dict[str, str]:
            return {key: part.value for key, part in parts.items()}

        def attempt() -> None:
            tried = self.run.try_ticket(ticket(), candidate.value)
            answer.value = html(tried_view(ticket_text(ticket()), tried, config.fields("quote")))

        def add() -> Edit:
            edit = self.run.add_regression(
                ticket(),
                expected.changes,
                why=why.value,
                predicted=predicted.changes or None,
                names=[name.strip() for name in people.value.split(",") if name.strip()],
                critical=critical.value,
            )
            for control in (*parts.values(), people, why, answer):
                control.value = ""
            return edit

        trying = [row(candidate, self._button("Try it", attempt)), answer] if names else []
        labels = [*expected.controls.values(), *(predicted.controls.values() if has_production(config) else ())]
        return w.VBox(
            [
                row(*parts.values()),
                *trying,
                w.HTML(html(tag("p", tag("b", "Misrouted in production?"), " Keep it, so that it stays fixed."))),
                row(*labels, critical),
                row(why, people, self._button("Add as a regression case", add)),
            ]
        )

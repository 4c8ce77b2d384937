"""Why cases fail: weak slices, references that may be wrong, and what a threshold would buy."""

from typing import TYPE_CHECKING, Any

from evalkit import formatting
from evalkit.report import charts
from evalkit.report.markup import View, case_link, case_links, figure, rate, said, table, tag, view
from evalkit.report.parts import Page, heading
from evalkit.results import Run
from evalkit.scoring.intervals import wilson

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SLICES = 6
_MOST_SUSPECTS = 20


def _share(page: Page, count: int, of: int) -> dict[str, Any]:
    """From totals alone, so the interval takes a case's trials as one."""
    low, high = wilson(count / of, max(of / page.run.k, 1))
    return {"count": count, "of": of, "value": count / of, "low": low, "high": high}


def _alike(slices: list[str]) -> Any:
    """Any of them may be the cause."""
    return [" ", tag("small", f"the same cases as {formatting.listing(slices, 4)}")] if slices else None


def weak_slices(run: Run, *, tickets: bool = True) -> View | None:
    page, found = Page(run), run.weak_slices()
    if not tickets:
        found = found[~found["kind"].isin(["word", "metadata"])]

    def section(name: str) -> Any:
        mine: list[dict[Any, Any]] = found[found["candidate"] == name].to_dict("records")
        count, of = int(page.run.rates[name].passes[page.run.shown].sum()), len(page.run.shown) * page.run.k
        rows = [
            [
                [row["slice"], _alike(row["same_cases"]) if tickets else None],
                rate(row, page.colours[name]),
                rate(_share(page, count - row["count"], of - row["of"]), page.colours[name]),
                case_links(row["examples"][:3]),
            ]
            for row in mine[:_MOST_SLICES]
        ]
        rest = tag("small", f"The explore notebook lists all {len(mine)}.") if mine[_MOST_SLICES:] else None
        return [table(["Tickets with", "Passed", "The other cases", "Failing examples"], rows), rest] if rows else None

    note = "These go with failure by more than chance, allowing for the number of slices tried. They need not cause it."
    return view(tag("p", note), page.open_only("These figures count"), page.each(section)) if len(found) else None


def suspect_labels(run: Run, *, tickets: bool = True) -> View | None:
    found = run.suspect_labels()
    if not len(found := found[found["likely"].astype(bool)]):
        return None
    rows = [
        [
            case_link(row["id"]),
            *[said(row["ticket"], most=1000)] * tickets,
            row["reference"],
            row["suggested"],
            row["why"],
        ]
        for row in found.head(_MOST_SUSPECTS).to_dict("records")
    ]
    note = f"The reference, not the candidate, may be what is wrong in {formatting.plural(len(found), 'case')}. "
    note += "Judge each by the policy: candidates can agree and be wrong."
    note += f" The likeliest {len(rows)} are listed." * (len(rows) < len(found))
    header = ["Case", *["Ticket"] * tickets, "Reference", "Suggested", "Why"]
    return view(tag("p", note), table(header, rows, "stack.wide", most=5))


def thresholds(run: Run, *, precision: float = 0.9) -> View | None:
    """Risk against coverage, and the threshold that reaches a wanted precision."""
    page, found = Page(run), run.thresholds(precision=precision)
    if not len(found := found[found["answered"] > 0]):
        return None
    curves = {str(name): curve for name, curve in found.groupby("candidate", sort=False)}
    chosen: dict[str, Any] = {str(row["candidate"]): row for row in found[found["chosen"]].to_dict("records")}
    wanted = formatting.exact_percent(precision)

    def draw(ax: "Axes") -> None:
        for i, (name, curve) in enumerate(curves.items()):
            colour, steps = page.colours[name], curve.drop_duplicates("answered")
            steps = steps.iloc[:: -(-len(steps) // 500)]
            # A line between a few confidences would promise thresholds that do not exist.
            style = "-" if len(steps) > 20 else charts.marker(i)
            ax.plot(steps["coverage"], 1 - steps["precision"], style, color=colour, lw=1.4, mfc="white", clip_on=False)
            if row := chosen.get(name):
                right = _share(page, row["answered_right"], row["answered"])
                ax.plot(row["coverage"], 1 - row["precision"], charts.marker(i), color=colour)
                ax.vlines(row["coverage"], 1 - right["high"], 1 - right["low"], color=colour, alpha=0.5)
        ax.axhline(1 - precision, color="#59636e", lw=0.8, ls=":")
        ax.set(xlim=(0, 1), ylim=(0, None), xlabel="coverage: trials answered", ylabel="risk: answers that are wrong")
        charts.percent_axis(ax.xaxis)
        charts.percent_axis(ax.yaxis)

    def cells(name: str) -> list[Any]:
        if not (row := chosen.get(name)):
            return [page.who(name), "none reaches it", None, None]
        shares = _share(page, row["answered"], row["trials"]), _share(page, row["answered_right"], row["answered"])
        return [page.who(name), figure(str(row["threshold"])), *(rate(s, page.colours[name]) for s in shares)]

    title = f"No threshold makes {wanted} of the answers right"
    if chosen:
        best = max(chosen.values(), key=lambda row: row["coverage"])
        coverage = formatting.percent(best["coverage"])
        title = f"With {wanted} of its answers right, {best['candidate']} can answer {coverage} of tickets"
    header = [
        "Candidate",
        heading("abstain_below" if page.config.abstain_field else "Threshold", f"for {wanted} precision"),
        "Coverage",
        "Precision",
    ]
    warning = "These thresholds were chosen on these very cases, so expect less on new ones. Confirm on held-out cases."
    return view(
        page.open_only("These figures count"),
        charts.chart(title, 2.9, draw, {name: page.colours[name] for name in curves}),
        table(header, map(cells, curves)),
        tag("div.banner.caution", warning) if chosen else None,
    )

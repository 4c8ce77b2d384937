"""The rates behind `passed`: by check, abstention, group and number of tries; and the judges'."""

from typing import TYPE_CHECKING, Any

from evalkit import formatting
from evalkit.report import charts
from evalkit.report.markup import View, fold, rate, table, tag, view
from evalkit.report.parts import Page, heading, metric
from evalkit.results import Run
from evalkit.suite.case import describe_where

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MEANINGS = {
    "shape": "The output is well formed.",
    "evidence": "An action comes with a verbatim quote, an abstention with none.",
    "label_match": "The labels equal the reference.",
}
_MOST_LINES = 30  # of a chart
_MOST_GROUPS = 200


def checks(run: Run) -> View:
    page = Page(run)
    meanings = _MEANINGS | dict.fromkeys(page.config.checks, "The suite's own check.")
    for name, rule in page.config.never.items():
        meanings[name] = (
            f"Never {describe_where(rule.output)}{' where ' * bool(rule.where)}{describe_where(rule.where)}."
        )
    names = page.config.check_names
    return view(
        tag(
            "p",
            "Each check stands alone. A trial passes only if it completed and every check holds.",
        ),
        page.table({heading(name, "among completed"): metric(name) for name in names}),
        tag("small", ([tag("b", name), f": {meanings[name]} "] for name in names)),
    )


def abstention(run: Run) -> View | None:
    page = Page(run)
    if not page.config.abstain_field:
        return None
    columns = {
        heading("Abstention accuracy", "passed, where it should abstain"): metric("abstention"),
        heading("In-scope accuracy", "passed, where it should act"): metric("in_scope"),
        heading("False abstentions", "abstained, where it should act"): metric("false_abstention"),
    }
    return view(page.table(columns))


def groups(run: Run) -> View | None:
    page = Page(run)
    lead = page.ranked[0]

    def passed(name: str, key: str) -> Any:
        return page.results[name]["slices"][key]["passed"]

    def title(key: str) -> str:
        return key.removeprefix("group=") if key.startswith("group=") else f"[{key.removesuffix('=true')}]"

    keys = [key for key in page.run.slices if not key.startswith("held_out=")]
    if not keys or all(len(page.run.slices[key]) == len(page.run.cases) for key in keys):
        return None
    keys.sort(key=lambda key: passed(lead, key)["value"])
    drawn = keys[: max(_MOST_LINES // len(page.results), 3)]
    rows = {title(key): [charts.dot(passed(name, key), name) for name in page.results] for key in drawn}
    weakest = passed(lead, keys[0])
    finding = f"{lead} is weakest on {title(keys[0])}: {formatting.rate(weakest)}"
    if weakest["value"] >= page.passed(lead)["value"]:
        finding = f"{lead} does no worse in any group than it does overall"
    cells = [
        [title(key), *(rate(passed(n, key), page.colours[n]) for n in page.results)] for key in keys[:_MOST_GROUPS]
    ]
    rest = (
        f"The weakest {len(cells)} of {len(keys):,} groups; all are in tables/slices.csv"
        if keys[_MOST_GROUPS:]
        else "As a table"
    )
    return view(
        charts.intervals(
            finding + f" (the weakest {len(drawn)} groups)" * (drawn != keys), rows, page.colours, "trials passed"
        ),
        fold(rest, table(["Group", *map(page.who, page.results)], cells)),
    )


def can_and_always(run: Run) -> View | None:
    """pass@j against pass^j."""
    page = Page(run)
    k = page.run.k
    if k == 1 or not any(page.passed(name)["count"] for name in page.results):
        return None
    tries = list(range(1, k + 1))

    def series(name: str, sign: str, part: str = "value") -> list[float]:
        return [page.results[name]["metrics"][f"pass{sign}{j}"][part] for j in tries]

    def draw(ax: "Axes") -> None:
        for i, (name, colour) in enumerate(page.colours.items()):
            for sign, style, shift in (("@", "--", -0.01), ("^", "-", 0.01)):
                x = [j + (i - (len(page.colours) - 1) / 2) * 0.05 + shift for j in tries]
                fill = colour if sign == "^" else "white"
                ax.plot(x, series(name, sign), style, color=colour, marker=charts.marker(i), mfc=fill, ms=5)
                ax.vlines(x, series(name, sign, "low"), series(name, sign, "high"), color=colour, alpha=0.4)
        ax.set(ylim=(0, 1.02), xticks=tries[:: -(-k // 12)], ylabel="cases")
        ax.set_xlabel("tries, j.   Dashed: right at least once (pass@j).   Solid: right every time (pass^j).")
        ax.grid(axis="y")
        charts.percent_axis(ax.yaxis)

    widest = max(page.results, key=lambda name: series(name, "@")[-1] - series(name, "^")[-1])
    can, always = series(widest, "@")[-1], series(widest, "^")[-1]
    if can == always:
        return view(tag("p", f"Yes. No case both passed and failed in its {k} tries, so pass@{k} equals pass^{k}."))
    finding = f"In {k} tries {widest} can pass {formatting.percent(can)} of cases, but always passes {formatting.percent(always)}"
    rows = [
        [page.who(name), j, *(rate(result["metrics"][f"pass{sign}{j}"], page.colours[name]) for sign in "@^")]
        for name, result in page.results.items()
        for j in tries[:20]
    ]
    return view(
        charts.chart(finding, 2.8, draw, page.colours),
        fold("As a table", table(["Candidate", "j", "pass@j", "pass^j"], rows)),
    )


def judges(run: Run) -> View | None:
    page = Page(run)
    parts: list[Any] = []
    for judge, suite in page.run.judge_suites.items():

        def of(key: str, judge: str = judge) -> Any:
            return lambda result: "–" if (value := result["judges"][judge][key]) is None else value

        known = next(iter(page.results.values()))["judges"][judge]
        columns = {
            heading("Raw rate", "passed by the judge, of all trials"): of("raw"),
            heading("Corrected rate", "for the judge's own mistakes"): of("corrected"),
            "Judged a fail": of("fail"),
            "No readable verdict": of("unreadable"),
            "No output to judge": of("no_output"),
        }
        about = (
            f"Graded by {next(iter(suite.candidates))} of {suite.name}. A judge never changes whether a trial passed."
        )
        if known["sensitivity"]:
            about += f" In calibration it passed {formatting.rate(known['sensitivity'])} of good outputs"
            about += f" and failed {formatting.rate(known['specificity'])} of bad ones."
        doubt = known["distrust"] and tag("div.banner.caution", f"It cannot decide a gate: {known['distrust']}.")
        parts += [tag("h3", judge), tag("p", about), page.table(columns), doubt]
    return view(parts) if parts else None

"""The views of a comparison."""

from collections import Counter
from difflib import unified_diff
from typing import Any

from markupsafe import Markup

from evalkit import formatting
from evalkit.analyse.contest import Contest, Side
from evalkit.analyse.summary import Summary, summarise
from evalkit.comparison import Comparison, contest_of
from evalkit.report import charts
from evalkit.report.markup import (
    COLOURS,
    View,
    bullets,
    case_link,
    figure,
    joined,
    mark,
    rate,
    said,
    table,
    tag,
    view,
    who,
)
from evalkit.report.parts import answer_in_brief, case_name, raw, reference
from evalkit.report.rows import searchable
from evalkit.report.usage_views import usage_columns
from evalkit.summary import sentences

_SKILLS = {
    "completed": "giving an output at all",
    "shape": "giving a well-formed output",
    "evidence": "quoting the ticket",
    "label_match": "choosing the label",
    "abstention": "leaving alone the tickets that it should not act on",
    "in_scope": "the tickets that it should act on",
}
_MEANINGS = _SKILLS | {"false_abstention": "abstaining where it should act; lower is better"}
_MOST_SLICES = 25


def _names(contest: Contest) -> list[Markup]:
    return [who(side.title, colour) for side, colour in zip((contest.a, contest.b), COLOURS, strict=False)]


def _gap(row: Summary) -> str:
    return f"{formatting.signed(row['difference'])} {formatting.between(row)}"


def answer(comparison: Comparison) -> View:
    """Whether B is better than A, in plain words."""
    contest = contest_of(comparison)
    found, a, b = contest.summary, contest.a.title, contest.b.title
    passed, margin = found["passed"], formatting.exact_points(contest.margin)
    meaning = {
        "better": f"{b} passes more of these cases than {a}, by more than chance would explain.",
        "worse": f"{b} passes fewer of these cases than {a}, by more than chance would explain.",
        "equivalent": f"Neither is more than {margin} points ahead, so choose on cost, speed or the cases that moved.",
        "inconclusive": "The overall pass rates give no reason to prefer either: the gap could be chance.",
    }[found["verdict"]]
    clear = [
        [tag("b", f"{b} is {row['verdict']} at {_SKILLS.get(name, name)}"), ": ", _both(row)]
        for name, row in contest.by_check().items()
        if row["verdict"] in ("better", "worse") and name not in ("passed", "false_abstention") and row != passed
    ]
    critical = [row["id"] for row in contest.moved() if row["critical"] and row["passed_b"] < row["passed_a"]]
    cautions = [f"Critical cases that got worse: {formatting.listing(critical)}."] * bool(critical)
    cautions += [f"The two were not tested alike: {change}." for change in found["changes"]]
    if contest.pairing.added or contest.pairing.removed or contest.pairing.changed:
        cautions.append("Added, removed and changed cases are left out of every figure here.")
    cautions += ["Held-out cases are revealed here."] * bool(contest.reveal and contest.pairing.held_out)
    rates = [rate(passed["a"], COLOURS[0]), rate(passed["b"], COLOURS[1]), figure(_gap(passed))]
    return view(
        tag("h1", f"Is {b} better than {a}?"),
        tag("p.soft", f"{contest.b.baseline.suite} · {formatting.plural(found['cases'], 'case')}, paired by id"),
        tag(f"div.banner.{found['verdict']}", sentences.comparison(found) + "."),
        tag("p", meaning),
        table(["", *_names(contest), "Difference, points"], [["Trials passed", *rates]]),
        [tag("h3", "Where they clearly differ"), bullets(clear)] if clear else None,
        [tag("div.banner.caution", caution) for caution in cautions],
        tag(
            "small",
            f"Fixed: never passed with {a}, always passes with {b}. Broken: the reverse. Shifted: any other change. "
            "Brackets hold the 95% interval: what another sample of such cases could give.",
        ),
    )


def _both(row: Summary) -> str:
    return f"{formatting.rate(row['b'])} against {formatting.rate(row['a'])}."


def moved_cases(comparison: Comparison, *, tickets: bool = True) -> View | None:
    """Broken cases first, critical ones on top, with both outputs side by side."""
    contest = contest_of(comparison)
    moved, run = contest.moved(), contest.b.run or contest.a.run
    hidden = sum(contest.summary["counts"].values()) - len(moved)
    held_out = (
        tag("p", f"{formatting.plural(hidden, 'held-out case')} also moved, and cannot be shown.") if hidden else None
    )
    if not moved:
        return view(held_out) if held_out else None

    def outputs(side: Side, id: str) -> Markup:
        passes, k = side.baseline.cases[id].passes, side.baseline.k
        result = mark("pass" if passes == k else "fail", f"{passes}/{k}" if k > 1 else "")
        if not side.run:
            return result
        start = side.run.stored.index[id] * k
        found = Counter(
            joined(
                [
                    tag("div", answer_in_brief(side.run, side.name, start + j)),
                    raw(side.run, side.name, start + j) if tickets else None,
                ]
            )
            for j in range(k)
        )
        return tag(
            "div.lead",
            result,
            tag("div", ([words, tag("small", f"×{n}") if k > 1 else None] for words, n in found.items())),
        )

    def row(change: dict[str, Any]) -> list[Any]:
        id, about = change["id"], []
        name = case_link(id)
        if run:
            case = run.cases[run.stored.index[id]]
            name = case_name(case)
            about = [*[said(case.ticket, most=None)] * tickets, reference(case, run.config.multiple_fields)]
        return [name, mark(change["change"]), *about, outputs(contest.a, id), outputs(contest.b, id)]

    header = [
        "Case",
        "Change",
        *([*["Ticket"] * tickets, "Reference"] if run else []),
        contest.a.title,
        contest.b.title,
    ]
    return view(
        searchable(header, ((m["id"], "", row(m)) for m in moved), "the lists of evalkit compare --json", page=10),
        held_out,
    )


def differences(comparison: Comparison) -> View | None:
    """By group and by check."""
    contest = contest_of(comparison)
    slices = sorted(contest.by_slice().items(), key=lambda pair: pair[1]["difference"])
    kinds = {"check": contest.by_check(), "group": dict(slices[:_MOST_SLICES])}
    parts: list[Any] = []
    for kind, rows in kinds.items():
        if not rows:
            continue
        clear = {word: [name for name, row in rows.items() if row["verdict"] == word] for word in ("better", "worse")}
        found = "; ".join(f"{word} on {formatting.listing(names, 3)}" for word, names in clear.items() if names)
        title = f"{contest.b.title} is {found}" if found else f"No {kind} shows a clear difference"
        dots = {name: [charts.Dot(r["difference"], r["low"], r["high"], _gap(r), "b")] for name, r in rows.items()}
        axis = f"points, {charts.name(contest.b.title)} minus {charts.name(contest.a.title)}"
        cells = [
            [
                [name, " ", tag("small", _MEANINGS.get(name, ""))],
                *(rate(row[side], colour) for side, colour in zip("ab", COLOURS, strict=False)),
                figure(_gap(row)),
                mark(word) if (word := row["verdict"]) in clear else "the same" if word == "equivalent" else "unclear",
            ]
            for name, row in rows.items()
        ]
        parts.append(charts.intervals(title, dots, {"b": COLOURS[1]}, axis, contest.margin))
        parts.append(table([kind.capitalize(), *_names(contest), "Difference", "Finding"], cells))
    note = "Rates here are of all requested trials, errors included. These intervals are not widened for their number, "
    note += "so treat a narrow finding among many as a lead."
    note += f" Of {len(slices):,} groups, the {_MOST_SLICES} that fell most are shown." * (len(slices) > _MOST_SLICES)
    return view(parts, tag("small", note)) if parts else None


def cost_and_latency(comparison: Comparison) -> View | None:
    contest = contest_of(comparison)
    pairs = zip(_names(contest), (contest.a, contest.b), strict=True)
    results = [(title, summarise(side.run)["candidates"][side.name]) for title, side in pairs if side.run]
    if not (columns := usage_columns([result for _, result in results])):
        return None
    return view(
        table(["Candidate", *columns], [[title, *(cell(r) for cell in columns.values())] for title, r in results])
    )


def prompt_diff(comparison: Comparison) -> View | None:
    contest = contest_of(comparison)
    prompts = [(side.run.manifest.sources[side.name].prompt or "") for side in (contest.a, contest.b) if side.run]
    if len(prompts) < 2 or not any(prompts):
        return None
    lines = list(unified_diff(prompts[0].splitlines(), prompts[1].splitlines(), lineterm=""))[2:]
    marked = [tag({"+": "ins", "-": "del"}.get(line[0], "div"), "…" if line[0] == "@" else line) for line in lines]
    key = tag("small", f"− only in {contest.a.title} · + only in {contest.b.title}")
    return view([tag("div.code.diff", marked), key] if lines else tag("p", "The two prompts are the same."))


def sides(comparison: Comparison) -> View:
    """Where each side came from, and what the comparison cannot say."""
    contest = contest_of(comparison)
    rows = []
    for title, side in zip(_names(contest), (contest.a, contest.b), strict=True):
        origin = side.run.manifest.provenance if side.run else {}
        source = f"run {side.run.folder.name}, {origin['started']}" if side.run else "a baseline file"
        digest = tag("span.code", side.baseline.implementation_sha256[:16])
        rows.append([title, [source, tag("small", origin.get("note"))], side.baseline.k, digest])
    run = contest.b.run or contest.a.run
    limits = ["Cases that were authored or picked, rather than sampled from real tickets, do not predict production."]
    limits += ["The references are model-labelled."] * bool(run and run.config.labelled_by == "model")
    limits += ["No case is held out, so tuning on these cases would look like progress."] * (
        not contest.pairing.held_out
    )
    limits.append("Every failure weighs the same here. If some cost you more, decide from the cases and checks above.")
    policy = tag("p.prose", tag("b", "Policy. "), run.config.policy) if run and run.config.policy else None
    return view(table(["Candidate", "From", "k", "Implementation hash"], rows), policy, bullets(limits))

"""The evalkit command: a shortcut to the package and the notebooks. Each job is imported when it is run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from evalkit import formatting
from evalkit.commands import console
from evalkit.errors import EvalkitError, quoted
from evalkit.version import __version__

if TYPE_CHECKING:
    from evalkit.analyse.evaluation import Evaluation

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

SuiteFolder = Annotated[Path, Argument(metavar="SUITE", help="A folder with a suite.toml.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Where to write. Default: outputs/SUITE/TIME.")]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]
NoReport = Annotated[bool, Option("--no-report", help="Skip the HTML report.")]
NoTickets = Annotated[bool, Option("--no-tickets", help="Leave all ticket and output text out of the report.")]
Gate = Annotated[bool, Option("--gate", help="Exit 1 unless every gate passes.")]
Perfect = Annotated[bool, Option("--require-perfect", help="Exit 1 unless every trial passes.")]
Baseline = Annotated[Path | None, Option(metavar="FILE", help="Compare with this baseline, and feed max_drop gates.")]
Reveal = Annotated[bool, Option("--reveal", help="Show held-out cases. The report says so.")]


def _version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def evalkit(
    version: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Says whether a ticket classifier or LLM agent is fit to ship, and why not."""


@app.command()
@console.only_results_on_stdout()
def run(
    suite: SuiteFolder,
    candidate: Annotated[
        list[str] | None, Option("-c", "--candidate", metavar="NAME", help="Or module:function. Repeatable.")
    ] = None,
    trials: Annotated[int | None, Option("-k", "--trials", metavar="N", help="Tries at each case.")] = None,
    where: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Only such cases. Repeatable.")] = None,
    limit: Annotated[int | None, Option(metavar="N", help="Only the first N cases.")] = None,
    note: Annotated[str | None, Option(help="What is being tested. It heads the report.")] = None,
    timeout: Annotated[float | None, Option(metavar="S", help="Seconds for one attempt.")] = None,
    concurrency: Annotated[int | None, Option(metavar="N", min=1, max=1024, help="Calls at once.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
    retry_errors: Annotated[bool, Option("--retry-errors", help="Continue it, calling errored trials again.")] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run Python candidates on Dask.")] = None,
    out: Out = None,
    json: Json = False,
    no_report: NoReport = False,
    no_tickets: NoTickets = False,
    gate: Gate = False,
    require_perfect: Perfect = False,
    baseline: Baseline = None,
    reveal: Reveal = False,
) -> None:
    """Call each candidate on each case, score the outputs and write the report."""
    from evalkit.commands import planning, running
    from evalkit.commands.concluding import Ending
    from evalkit.results import inside

    selection: dict[str, list[str]] = {}
    for pair in where or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise EvalkitError(f"--where {quoted(pair)} is not KEY=VALUE. Write it like --where group=billing.")
        selection.setdefault(key, []).append(value)
    loaded, ending = planning.as_suite(suite), Ending(json, no_report, no_tickets, gate, require_perfect)
    if gate:
        names = _open(out).candidates if out and (resume or retry_errors) else planning.choose(loaded.config, candidate)
        ending.refuse_empty_gate(loaded.config, names)
    running.FLAGS.set(ending.flags)
    done = running.run(
        loaded,
        candidates=candidate,
        trials=trials,
        where=selection,
        limit=limit,
        note=note,
        timeout=timeout,
        concurrency=concurrency,
        out=out,
        resume=resume,
        retry_errors=retry_errors,
        scheduler=scheduler,
        baseline=baseline,
        reveal=reveal,
    )
    ending.conclude(inside(done))


@app.command()
@console.only_results_on_stdout()
def score(
    run: RunFolder,
    suite: Annotated[Path | None, Option(metavar="DIR", help="Default: the suite that the run came from.")] = None,
    out: Out = None,
    json: Json = False,
    no_report: NoReport = False,
    no_tickets: NoTickets = False,
    gate: Gate = False,
    require_perfect: Perfect = False,
    baseline: Baseline = None,
    reveal: Reveal = False,
) -> None:
    """Score a run's outputs by today's references and rules, without a call, into a new folder."""
    from evalkit.commands.concluding import Ending
    from evalkit.commands.rescoring import current_suite, rescore

    old, ending = _open(run, reveal), Ending(json, no_report, no_tickets, gate, require_perfect)
    if gate:
        ending.refuse_empty_gate(current_suite(old, suite).config, old.candidates)
    new = rescore(old, suite, out=out, baseline=baseline)
    del old  # a large run's report needs the memory
    ending.conclude(new)


@app.command()
@console.only_results_on_stdout()
def report(run: RunFolder, reveal: Reveal = False, no_tickets: NoTickets = False) -> None:
    """Write a run's report, summaries and tables again."""
    from evalkit.commands.concluding import Ending

    Ending(no_tickets=no_tickets).conclude(_open(run, reveal))


@app.command()
@console.only_results_on_stdout()
def compare(
    a: Annotated[Path, Argument(help="A run's folder or a baseline file.")],
    b: Annotated[Path | None, Argument(help="Another. Left out, both candidates are A's.")] = None,
    candidate_a: Annotated[str | None, Option("-a", metavar="NAME", help="A's candidate.")] = None,
    candidate_b: Annotated[str | None, Option("-b", metavar="NAME", help="B's candidate.")] = None,
    margin: Annotated[float, Option(help="A gap within this counts as the same.")] = 0.02,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: outputs/comparisons/TIME.")] = None,
    json: Json = False,
    no_report: NoReport = False,
    no_tickets: NoTickets = False,
    reveal: Reveal = False,
) -> None:
    """Say whether B is better than A, on the cases that they share."""
    from evalkit import comparison
    from evalkit.commands.concluding import shown
    from evalkit.store.files import as_json

    found = comparison.compare(a, b, candidate_a=candidate_a, candidate_b=candidate_b, margin=margin, reveal=reveal)
    tell = formatting.say if json else console.emit
    tell(repr(found))
    if json:
        console.emit(as_json(found.summary()))
    if not no_report:
        tell(f"Report: {shown(found.report(out, tickets=not no_tickets))}")


@app.command()
@console.only_results_on_stdout()
def baseline(
    run: RunFolder,
    candidate: Annotated[str | None, Option("-c", "--candidate", metavar="NAME", help="Whose results.")] = None,
) -> None:
    """Print the small file to commit as baseline.json."""
    from evalkit.analyse.contest import the_candidate
    from evalkit.store.baseline import baseline_text

    opened = _open(run)
    if opened.partial:
        raise EvalkitError(f"{run} cannot be a baseline: {opened.partial}. Run the whole suite.")
    name = the_candidate(opened, candidate, "-c")
    completed, remedy = opened.scores[name].completed, "Once the cause is gone, call them again with --retry-errors."
    if not completed.any():
        raise EvalkitError(f"{run} cannot be a baseline: no trial completed, so nothing could fall below it. {remedy}")
    if errors := int((~completed).sum()):
        formatting.say(
            f"{formatting.plural(errors, 'trial')} ended in an error, which lowers the bar for later runs. {remedy}"
        )
    console.emit(baseline_text(opened.as_baseline(name)))


@app.command()
@console.only_results_on_stdout()
def audit(suite: SuiteFolder, json: Json = False, reveal: Reveal = False) -> None:
    """Check the evaluation itself: thin labels, duplicates, leaks and gates that cannot be met."""
    from evalkit.analysis.audit import audit
    from evalkit.store.files import as_json

    findings = audit(suite, reveal=reveal).to_dict("records")
    lines = [formatting.one_line(f"{finding['level']}: {finding['message']}") for finding in findings]
    console.emit(as_json(findings) if json else "\n".join(lines) or "Nothing found.")


@app.command()
def explore(
    run: Annotated[Path | None, Argument(metavar="[RUN]", help="Default: the latest run under outputs/.")] = None,
    reveal: Annotated[bool, Option("--reveal", help="Show held-out cases, and allow edits to them.")] = False,
    port: Annotated[int | None, Option(metavar="N", min=0, max=65535, help="JupyterLab's port.")] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    allow_root: Annotated[bool, Option("--allow-root", help="Let JupyterLab run as root, as in a container.")] = False,
) -> None:
    """Open the explore notebook in JupyterLab, to read a run's tickets and correct its cases."""
    from evalkit.workbench.launch import explore

    options = ["--no-browser"] * no_browser + ["--allow-root"] * allow_root + [f"--port={port}"] * (port is not None)
    explore(run, reveal, options)


@app.command("import")
@console.only_results_on_stdout()
def import_(
    file: Annotated[Path, Argument(help="A CSV, TSV, xlsx or JSON Lines export.")],
    into: Annotated[Path, Option(metavar="SUITE", help="The suite's folder. It is made if need be.")],
    id: Annotated[str | None, Option(metavar="COLUMN", help="The ticket's id.")] = None,
    input: Annotated[list[str] | None, Option(metavar="COLUMN", help="The ticket's text. Repeatable.")] = None,
    expected: Annotated[list[str] | None, Option(metavar="FIELD=COLUMN", help="The right label.")] = None,
    predicted: Annotated[list[str] | None, Option(metavar="FIELD=COLUMN", help="What production answered.")] = None,
    map: Annotated[list[str] | None, Option(metavar="VALUE=LABEL", help="Translate a helpdesk's value.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="COLUMN", help="Keep it as metadata.")] = None,
    names: Annotated[list[str] | None, Option(metavar="COLUMN", help="Hide the people that it names.")] = None,
    sample: Annotated[int | None, Option(metavar="N", help="Take N rows, seeded and by label.")] = None,
    hold_out: Annotated[float | None, Option(metavar="FRACTION", help="Hold out this share, by id.")] = None,
    regression: Annotated[bool, Option("--regression", help="Give the cases reg- ids.")] = False,
) -> None:
    """Turn a helpdesk export into cases, with personal data replaced."""
    from evalkit.importer.importing import import_file

    lists = {
        "inputs": input,
        "expected": expected,
        "predicted": predicted,
        "maps": map,
        "keep": keep,
        "names": names,
    }
    given = {option: values or [] for option, values in lists.items()}
    said = import_file(file, into=into, id=id, sample=sample, hold_out=hold_out, regression=regression, **given)
    console.emit(formatting.printable("\n".join(said)))


@app.command()
@console.only_results_on_stdout()
def init(folder: Annotated[Path, Argument(metavar="DIR", help="The new suite's folder.")]) -> None:
    """Make a commented suite to edit, with the notebooks."""
    import shlex

    from evalkit.commands.starting import init

    init(folder)
    console.emit(formatting.printable(f"Made {folder}. Next: evalkit run {shlex.quote(str(folder))}"))


def _open(folder: Path, reveal: bool = False) -> "Evaluation":
    from evalkit.analyse.evaluation import Evaluation
    from evalkit.store.folder import Stored

    return Evaluation(Stored(folder), reveal=reveal)


def main() -> None:
    console.execute(lambda: app(prog_name="evalkit"))

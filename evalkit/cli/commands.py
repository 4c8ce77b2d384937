"""What each command does. flags.py has their arguments and help, and hands them over as `flags`, by name."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from evalkit import api, comparison_api, run_history
from evalkit.analysis.pairing import the_candidate
from evalkit.api import Run
from evalkit.backends.loader import BACKENDS
from evalkit.cli.console import NotFitToShip, quick_notebook_imports, standard_output
from evalkit.cli.output_flags import OutputFlags, deciding_candidates
from evalkit.core.classify.plan import as_suite, choose
from evalkit.core.load.suite import Suite
from evalkit.core.options import Options
from evalkit.core.rescoring import current_suite, rescore_run
from evalkit.core.runner import forecast_run, make_run
from evalkit.core.store.baseline import baseline_text
from evalkit.core.store.files import as_json
from evalkit.core.store.run_folder import read_manifest
from evalkit.core.stored_run import StoredRun
from evalkit.errors import EvalkitError, quoted, writing
from evalkit.examples import CASES, NOTEBOOKS
from evalkit.formatting import command_line, listing, one_line, plural, printable, say, shown_path
from evalkit.report.summary import records
from evalkit.report.terminal import history_table

Flags = Mapping[str, Any]


def run(folder: Path, flags: Flags) -> None:
    options = _options(flags)
    output = OutputFlags.pick(flags)
    with standard_output() as emit:
        suite = as_suite(folder)
        output.choose_notebook(suite)
        if output.gate:
            output.refuse_empty_gate(suite.config, _candidates_to_run(suite, options))
        if flags["dry_run"]:
            output.finish_dry_run(forecast_run(suite, options, BACKENDS), emit)
        else:
            output.finish(_make_run("run", suite, options, output), emit)


def stress(folder: Path, kinds: list[str] | None, seed: int, max_drop: float | None, flags: Flags) -> None:
    from evalkit.stress_testing.preparation import stressed

    output = OutputFlags.pick(flags)
    with standard_output() as emit:
        varied, options = stressed(folder, _options(flags), kinds, seed, max_drop)
        if flags["dry_run"]:
            output.finish_dry_run(forecast_run(varied, options, BACKENDS), emit)
            if max_drop is not None:
                raise EvalkitError("A dry run tests nothing, so it passes nothing. Leave out --max-drop.")
            return
        finished = _make_run("stress", varied, options, output)
        output.finish(finished, emit)
        gates = finished.gates()
        deciding = gates[gates["candidate"].isin(deciding_candidates(finished))]
        if (deciding["result"] != "pass").any():
            raise NotFitToShip


def _options(flags: Flags) -> Options:
    options = Options.pick({**flags, "where": _selection(flags["where"] or [])})
    if flags["reuse"]:
        options.reuse = _run_folder(flags["reuse"])
    if options.continues and flags["out"]:
        options.out = _run_folder(flags["out"])
    return options


def _run_folder(given: Path) -> Path:
    """The folder as it was given, unless that is "latest" and nothing has that name."""
    if given != Path("latest") or given.exists():
        return given
    newest = run_history.newest_run()
    say(f"The latest run is {shown_path(newest)}.")
    return newest


def _selection(pairs: list[str]) -> dict[str, list[str]]:
    """Each --where KEY=VALUE, gathered by key."""
    selection: dict[str, list[str]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise EvalkitError(f"--where {quoted(pair)} is not KEY=VALUE. Write it like --where group=billing.")
        selection.setdefault(key, []).append(value)
    return selection


def _candidates_to_run(suite: Suite, options: Options) -> list[str]:
    if options.out and (options.resume or options.retry_errors):
        return list(read_manifest(Path(options.out)).sources)
    return list(choose(suite.config, options.candidates))


def _make_run(command: str, suite: Suite, options: Options, output: OutputFlags) -> Run:
    def way_to_resume(suite_folder: Path, out: Path, to_go_on: Options) -> str:
        # Resuming without the output flags could skip a gate, or put tickets into a report.
        repeated = _as_flags(to_go_on.to_repeat() | asdict(output))
        return command_line(["evalkit", command, suite_folder, "--resume", "--out", out, *repeated])

    return make_run(suite, options, BACKENDS, wrap=Run, summarize=Run._write_summaries, way_to_resume=way_to_resume)


def _as_flags(values: Mapping[str, object]) -> list[object]:
    """The words that give these values on a command line."""
    words: list[object] = []
    for name, value in values.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif value:
            words += [flag, value]
    return words


def score(folder: Path, suite_folder: Path | None, flags: Flags) -> None:
    output = OutputFlags.pick(flags)
    with standard_output() as emit:
        earlier = StoredRun(_run_folder(folder), reveal=flags["reveal"])
        suite = current_suite(earlier, suite_folder)
        output.choose_notebook(suite)
        output.refuse_empty_gate(suite.config, earlier.candidates)
        scored = rescore_run(
            earlier, suite, backends=BACKENDS, finish=api.summarized, out=flags["out"], baseline=flags["baseline"]
        )
        del earlier  # a large run's report needs the memory
        output.finish(scored, emit)


def report(folder: Path, flags: Flags) -> None:
    with standard_output() as emit:
        OutputFlags.pick(flags).finish(Run(_run_folder(folder), reveal=flags["reveal"]), emit)


def html(notebook: Path) -> None:
    with standard_output() as emit, quick_notebook_imports():
        from evalkit.report.pages import write_page

        emit(f"Page: {shown_path(write_page(notebook))}")


def compare(a: Path, b: Path | None, flags: Flags) -> None:
    output = OutputFlags.pick(flags)
    options = {name: flags[name] for name in ("candidate_a", "candidate_b", "margin", "reveal")}
    with standard_output() as emit:
        comparison = comparison_api.compare(_run_folder(a), b and _run_folder(b), **options)
        tell = output.for_people(emit)
        tell(repr(comparison))
        if output.json:
            emit(as_json(comparison.summary()))
        if not output.no_report:
            with quick_notebook_imports():
                page = comparison.report(flags["out"], tickets=not output.no_tickets)
            tell(f"Report: {shown_path(page)}")


def history(outputs: Path, *, json: bool) -> None:
    if not outputs.is_dir():
        raise EvalkitError(f"There is no folder {outputs}. Name the folder that holds your runs, or make a run first.")
    with standard_output() as emit:
        table = run_history.history(outputs)
        rows = records(table[table["metric"] == "passed"])
        if json:
            times = [{"started": row["started"].isoformat(), "time": row["time"].isoformat()} for row in rows]
            emit(as_json([row | as_text for row, as_text in zip(rows, times, strict=True)]))
        else:
            emit(history_table(rows) if rows else printable(f"There is no run under {outputs}."))


def baseline(folder: Path, candidate: str | None) -> None:
    folder = _run_folder(folder)
    stored = StoredRun(folder)
    if stored.partial:
        raise EvalkitError(f"{folder} cannot be a baseline: {stored.partial}. Run the whole suite.")
    name = the_candidate(stored, candidate, "candidate")
    completed = stored.trials_of[name]["completed"]
    errors = int((~completed).sum())
    remedy = "Once the cause is gone, call them again with --retry-errors."
    if not completed.any():
        raise EvalkitError(
            f"{folder} cannot be a baseline: no trial completed, so nothing could fall below it. {remedy}"
        )
    if errors:
        say(f"{plural(errors, 'trial')} ended in an error, which lowers the bar for later runs. {remedy}")
    with standard_output() as emit:
        emit(baseline_text(stored.as_baseline(name)))


def audit(suite: Path, *, json: bool, reveal: bool) -> None:
    from evalkit.analysis.audit import audit

    with standard_output() as emit:
        findings = audit(suite, reveal=reveal).to_dict("records")
        if json:
            emit(as_json(findings))
        else:
            lines = [one_line(f"{finding['level']}: {finding['message']}") for finding in findings]
            emit("\n".join(lines) or "Nothing found.")


def explore(folder: Path | None, *, reveal: bool, port: int | None, no_browser: bool, allow_root: bool) -> None:
    from evalkit.review.launcher import explore

    jupyter_flags = []
    if no_browser:
        jupyter_flags.append("--no-browser")
    if allow_root:
        jupyter_flags.append("--allow-root")
    if port is not None:
        jupyter_flags.append(f"--port={port}")
    explore(folder and _run_folder(folder), reveal, jupyter_flags)


def import_export(file: Path, **options: Any) -> None:
    from evalkit.importer.steps import import_file

    with standard_output() as emit:
        lines = import_file(file, **options)
        emit(printable("\n".join(lines)))


def init(folder: Path) -> None:
    originals = {folder / path.name: path for path in (CASES / "tickets").iterdir() if path.is_file()}
    originals |= {folder / "notebooks" / path.name: path for path in NOTEBOOKS.glob("*.ipynb")}
    taken = sorted(copy.name for copy in originals if copy.exists())
    if taken:
        raise EvalkitError(f"{folder} already has {listing(taken)}. Name a new folder.")
    with writing(folder):
        (folder / "notebooks").mkdir(parents=True, exist_ok=True)
        for copy, original in originals.items():
            shutil.copyfile(original, copy)
    with standard_output() as emit:
        emit(printable(f"Made {folder}. Next: {command_line(['evalkit', 'run', folder])}"))

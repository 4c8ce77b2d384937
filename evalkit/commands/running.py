"""evalkit.run: from a suite to a folder of trials."""

import shlex
from collections.abc import Mapping
from contextlib import ExitStack, chdir, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from evalkit import formatting
from evalkit.analyse.evaluation import Evaluation
from evalkit.commands.calling import Calls
from evalkit.commands.derived import remove_derived, write_summaries
from evalkit.commands.planning import Candidates, as_baseline, as_suite, make_plan, provenance
from evalkit.commands.progress import in_notebook
from evalkit.commands.resuming import continued, own_candidates
from evalkit.errors import EvalkitError
from evalkit.results import Run
from evalkit.scoring.checks import prove_scorer
from evalkit.scoring.own_checks import OwnChecks
from evalkit.store.folder import Stored, locked, new_folder, refuse_overwriting, start_run, write_manifest
from evalkit.suite.code import suite_code
from evalkit.suite.folder import PathArg, Suite
from evalkit.suite.validation import checked

_QUICK_TO_SCORE = 50_000  # trials; a stopped run with more is summarised when it is next opened
# The command's own flags. Resuming without them could skip a gate, or put tickets into a report.
FLAGS: ContextVar[tuple[str, ...]] = ContextVar("flags", default=())


class Interrupted(KeyboardInterrupt, SystemExit):
    """Stops a script, which would otherwise go on to its next paid run, and prints no traceback."""

    def __init__(self, code: int) -> None:
        self.code = code


class Stopped(EvalkitError):
    """A run that began and could not go on. `reason` is the message without the way to resume."""

    reason = ""


def run(
    suite: Suite | PathArg,
    *,
    candidates: Candidates = None,
    trials: int | None = None,
    where: Mapping[str, Any] | None = None,
    limit: int | None = None,
    note: str | None = None,
    timeout: float | None = None,
    concurrency: int | None = None,
    out: PathArg | None = None,
    resume: bool = False,
    retry_errors: bool = False,
    scheduler: str | None = None,
    baseline: PathArg | None = None,
    reveal: bool = False,
    quiet: bool = False,
) -> Run:
    """Call each candidate on each case `trials` times, saving every trial as it ends.

    `candidates` takes names from the suite, "module:function", functions, or a dict of names to those. The
    other options are those of `evalkit run`. An interrupt saves the run as far as it got; a notebook then
    gets that run, and a script a KeyboardInterrupt. `Run.report()` writes the HTML report.
    """
    options = {
        "candidates": {"--": {"concurrency": concurrency}},
        "gates": {"--": {"metric": "", "where": dict(where or {})}},
    }
    selection, against = checked(options, "The options").gates["--"].where, as_baseline(baseline)
    with ExitStack() as held:
        earlier = None
        if resume or retry_errors:
            if out is None or not (Path(out) / "run.json").exists():
                raise EvalkitError(f"There is no run to continue in {out or '--out'}. Give --out a run's folder.")
            held.enter_context(locked(Path(out).resolve()))
            earlier = Stored(out)
            was = earlier.manifest
            for option, given, own in (
                ("k", trials, earlier.k),
                ("where", selection, was.where),
                ("limit", limit, was.limit),
            ):
                if given and given != own:
                    raise EvalkitError(f"That run has {option} = {own}, not {given}. Leave it out, or start a new run.")
            trials, selection, limit = earlier.k, was.where, was.limit
            timeout = timeout or was.provenance.get("timeout")
        elif out is not None:
            refuse_overwriting(Path(out))
        suite = as_suite(suite, trials=trials, timeout=timeout)
        prove_scorer(suite.config)
        home = Path.cwd()  # a candidate may leave it
        held.enter_context(suite_code(suite.folder))
        chosen = own_candidates(earlier, suite.config, candidates) if earlier else candidates
        plan = make_plan(suite, chosen, selection, limit, scheduler)
        calls = Calls(plan, OwnChecks(suite.config), retry_errors, concurrency, quiet)

        manifest = continued(earlier, plan) if earlier else plan.manifest
        manifest.provenance = (manifest.provenance or provenance(suite.folder, note)) | {"timeout": timeout}
        manifest.baseline = against or manifest.baseline
        if earlier:
            folder, cases, earlier = earlier.folder, earlier.cases, None
            remove_derived(folder)
            write_manifest(folder, manifest)
        else:
            with chdir(home):
                folder, cases = new_folder(out, suite.name).resolve(), plan.cases
            held.enter_context(locked(folder))
            start_run(folder, manifest, cases)

        def evaluation() -> Evaluation:
            return Evaluation(Stored(folder, cases), reveal=reveal)

        try:
            calls.make_trials(Stored(folder, cases))
            calls.make_verdicts(Stored(folder, cases))
            write_summaries(finished := evaluation())
            return Run(finished)
        except (KeyboardInterrupt, EvalkitError) as stop:
            if len(cases) * suite.config.trials * len(plan.candidates) <= _QUICK_TO_SCORE:
                with suppress(EvalkitError):  # the disk may be full
                    write_summaries(evaluation())
            words = ["evalkit", "run", str(suite.folder), "--resume", "--out", str(folder)]
            words += ["--retry-errors"] * retry_errors + ["--reveal"] * reveal + list(FLAGS.get())
            for option, value in (("--scheduler", scheduler), ("--concurrency", concurrency)):
                words += [option, str(value)] * (value is not None)
            way = shlex.join(words)
            if not all(name in suite.config.candidates or ":" in name for name in plan.candidates):
                way = f"the same call, with resume=True, out={str(folder)!r}"
            saved = f"What finished is saved, and the run is incomplete. Go on with: {way}"
            if isinstance(stop, EvalkitError):
                stopped = Stopped(f"{stop}\n{saved}")
                stopped.reason = str(stop)
                raise stopped from None
            formatting.say(f"Interrupted. {saved}")
            if not in_notebook():
                raise Interrupted(130) from None
            return Run(evaluation())

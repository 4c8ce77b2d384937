"""From a suite to a folder of trials."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, chdir, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from evalkit.errors import EvalkitError
from evalkit.formatting import say
from evalkit.results import Results
from evalkit.runner.calling import Calls
from evalkit.runner.planning import Candidates, as_baseline, as_suite, make_plan, provenance
from evalkit.runner.progress import in_notebook
from evalkit.runner.resuming import continued, own_candidates
from evalkit.scoring.checks import prove_scorer
from evalkit.scoring.own_checks import OwnChecks
from evalkit.scoring.trials import TrialLog
from evalkit.store.folder import locked, new_folder, refuse_overwriting, remove_derived, start_run, write_manifest
from evalkit.suite.code import suite_code
from evalkit.suite.config import Candidate, Gate
from evalkit.suite.folder import PathArg, Suite
from evalkit.suite.validation import checked, checked_options

R = TypeVar("R", bound=Results)
_QUICK_TO_SCORE = 50_000  # trials; a stopped run with more is summarised when it is next opened


class Interrupted(KeyboardInterrupt, SystemExit):
    """Stops a script, which would otherwise go on to its next paid run, and prints no traceback."""

    def __init__(self, code: int) -> None:
        self.code = code


class Stopped(EvalkitError):
    """A run that began and could not go on. `reason` is the message without the way to resume."""

    def __init__(self, reason: str, way: str) -> None:
        super().__init__(f"{reason}\n{way}")
        self.reason = reason


def _python_call(suite: Path, out: Path) -> str:
    return f"evalkit.run({str(suite)!r}, resume=True, out={str(out)!r}), with the same candidates and options"


@dataclass(kw_only=True)
class Options:
    """Those of `evalkit.run`."""

    candidates: Candidates = None
    trials: int | None = None
    where: Mapping[str, Any] | None = None
    limit: int | None = None
    note: str | None = None
    timeout: float | None = None
    concurrency: int | None = None
    out: PathArg | None = None
    resume: bool = False
    retry_errors: bool = False
    scheduler: str | None = None
    baseline: PathArg | None = None
    reveal: bool = False
    quiet: bool = False


def run_suite(
    kind: type[R],
    suite: Suite | PathArg,
    options: Options,
    way_to_resume: Callable[[Path, Path], str] = _python_call,
) -> R:
    """Make the trials, and open the folder as that kind of run. The way to resume is of the suite's and that folder."""
    checked_options(Candidate, concurrency=options.concurrency)
    where = checked_options(Gate, metric="", where=dict(options.where or {})).where
    trials, limit, timeout, against = options.trials, options.limit, options.timeout, as_baseline(options.baseline)
    with ExitStack() as held:
        earlier = None
        if options.resume or options.retry_errors:
            earlier = _to_continue(options, where, held)
            trials, where, limit = earlier.k, earlier.manifest.where, earlier.manifest.limit
            timeout = timeout or earlier.manifest.provenance.get("timeout")
        elif options.out is not None:
            refuse_overwriting(Path(options.out))
        suite = as_suite(suite, trials=trials, timeout=timeout)
        prove_scorer(suite.config)
        home = Path.cwd()  # a candidate may leave it
        held.enter_context(suite_code(suite.folder))
        chosen = own_candidates(earlier, suite.config, options.candidates) if earlier else options.candidates
        plan = make_plan(suite, chosen, where, limit, options.scheduler)
        calls = Calls(plan, OwnChecks(suite.config), options.retry_errors, options.concurrency, options.quiet)

        manifest = continued(earlier, plan) if earlier else plan.manifest
        manifest.provenance = (manifest.provenance or provenance(suite.folder, options.note)) | {"timeout": timeout}
        manifest.baseline = against or manifest.baseline
        if earlier:
            folder, cases, earlier = earlier.folder, earlier.cases, None
            remove_derived(folder)
            write_manifest(folder, manifest)
        else:
            with chdir(home):
                folder, cases = new_folder(options.out, suite.name).resolve(), plan.cases
            held.enter_context(locked(folder))
            start_run(folder, manifest, cases)

        try:
            finished = kind(
                folder,
                reveal=options.reveal,
                cases=cases,
                log=calls.make(TrialLog(folder, manifest, checked(manifest.suite, "run.json"), cases)),
            )
            finished.write_summaries()
            return finished
        except (KeyboardInterrupt, EvalkitError) as stop:
            so_far = kind(folder, reveal=options.reveal, cases=cases)  # as the folder has it
            if len(cases) * so_far.k * len(so_far.candidates) <= _QUICK_TO_SCORE:
                with suppress(EvalkitError):  # the disk may be full
                    so_far.write_summaries()
            way = (
                f"What finished is saved, and the run is incomplete. Go on with: {way_to_resume(suite.folder, folder)}"
            )
            if isinstance(stop, EvalkitError):
                raise Stopped(str(stop), way) from None
            say(f"Interrupted. {way}")
            if not in_notebook():
                raise Interrupted(130) from None
            return so_far


def _to_continue(options: Options, where: dict[str, list[str]], held: ExitStack) -> Results:
    """The run in `out`, locked."""
    if options.out is None or not (Path(options.out) / "run.json").exists():
        raise EvalkitError(f"There is no run to continue in {options.out or '`out=`'}. Give `out=` a run's folder.")
    held.enter_context(locked(Path(options.out).resolve()))
    earlier = Results(options.out)
    for option, given, own in (
        ("k", options.trials, earlier.k),
        ("where", where, earlier.manifest.where),
        ("limit", options.limit, earlier.manifest.limit),
    ):
        if given and given != own:
            raise EvalkitError(f"That run has {option} = {own}, not {given}. Leave it out, or start a new run.")
    return earlier

"""Makes each kind of candidate ready to call, and says what identifies it."""

import os
import sys
from dataclasses import dataclass
from functools import partial

import msgspec

from evalkit.candidates.plain import plain
from evalkit.candidates.secrets import without_secrets
from evalkit.candidates.work import Caller, Outcome, Work, failed
from evalkit.candidates.workers import call_function
from evalkit.store.trial import Attempt
from evalkit.suite.code import Function, file_sha256, function_sha256, import_function, spec_sha256
from evalkit.suite.config import Candidate
from evalkit.suite.folder import Suite
from evalkit.suite.recordings import Recorded, load_recording
from evalkit.suite.tables import read_text
from evalkit.suite.values import sha256


@dataclass
class Ready:
    config: Candidate
    source_sha256: str
    call: Caller
    concurrency: int = 1
    prompt: str | None = None
    warning: str | None = None


def prepare(suite: Suite, candidate: Candidate | Function, scheduler: str | None = None) -> Ready:
    """Call inside suite_code. Fails on what is wrong with a candidate before any trial is made."""
    if isinstance(candidate, Candidate) and candidate.recorded:
        return _recording(suite, candidate, candidate.recorded)
    if isinstance(candidate, Candidate) and candidate.api:
        return _model(suite, candidate)
    return _function(suite, candidate, scheduler)


def _function(suite: Suite, candidate: Candidate | Function, scheduler: str | None) -> Ready:
    target: str | Function
    if isinstance(candidate, Candidate):
        config, target = candidate, candidate.python or ""
        files = [file_sha256(suite.path(name)) for name in config.files]
        digest = sha256([spec_sha256(target, suite.folder), files])
    else:
        config = Candidate(python=getattr(candidate, "__qualname__", type(candidate).__name__))
        target, digest = candidate, function_sha256(candidate, suite.folder)
    if scheduler:
        from evalkit.candidates.cluster import cluster_caller

        # Left alone, the cluster's size is the limit.
        return Ready(
            config,
            digest,
            cluster_caller(scheduler, suite, config, target),
            config.concurrency or sys.maxsize,
        )
    if isinstance(target, str) and config.executor == "process":
        from evalkit.candidates.processes import call_in_processes

        caller = partial(call_in_processes, target, suite.folder)
        return Ready(config, digest, caller, config.concurrency or os.cpu_count() or 1)
    function = import_function(target) if isinstance(target, str) else target
    return Ready(config, digest, partial(call_function, function), config.concurrency or 1)


def _model(suite: Suite, config: Candidate) -> Ready:
    from evalkit.candidates.models import model_caller

    prompt = read_text(suite.path(config.prompt)) if config.prompt else None
    shown = without_secrets(config)
    digest = sha256([shown.api, shown.base_url, shown.model, prompt, shown.params, shown.structured])
    return Ready(config, digest, model_caller(config, prompt, suite.config), config.concurrency or 8, prompt)


def _recording(suite: Suite, config: Candidate, name: str) -> Ready:
    rows, digest, warnings = load_recording(suite, config)
    return Ready(config, digest, partial(_replay, name, rows), warning=" ".join(warnings) or None)


def _replay(name: str, rows: dict[str, list[Recorded]], work: Work) -> None:
    while job := work.take():
        found = rows.get(job.id, [])
        if job.trial > len(found):
            work.finish(job, failed("missing", f"{name} has no row for this trial", None))
        else:
            output, error, usage = found[job.trial - 1]
            outcome = failed("recorded", error, None) if error else Outcome(Attempt("ok"), *plain(output))
            outcome.attempt = msgspec.structs.replace(outcome.attempt, **usage)
            work.finish(job, outcome)
        work.tick()

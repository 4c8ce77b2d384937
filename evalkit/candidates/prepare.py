"""Makes each kind of candidate ready to call, and says what identifies it."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

from evalkit.candidates.estimators import BATCH_SIZE, as_function, fields_of, is_estimator
from evalkit.candidates.plain import plain
from evalkit.candidates.secrets import without_secrets
from evalkit.candidates.work import Caller, Outcome, Work, failed
from evalkit.candidates.workers import call_function
from evalkit.formatting import listing, plural
from evalkit.store.trial import Attempt
from evalkit.suite.code import Function, file_sha256, import_function, session_modules, spec_sha256
from evalkit.suite.config import Candidate
from evalkit.suite.folder import Suite
from evalkit.suite.identity import Identity, identify, session_identity
from evalkit.suite.recordings import Recorded, read_recording, waiting_ids
from evalkit.suite.tables import read_text
from evalkit.suite.values import sha256


@dataclass
class Ready:
    config: Candidate
    source_sha256: str  # random where `unidentified`, so that it equals no other
    call: Caller
    concurrency: int = 1
    prompt: str | None = None
    warning: str | None = None
    unidentified: str | None = None  # why its identity cannot be established
    rehash: Callable[[], str] | None = None  # for what lives in this process, and may change as it is called


def prepare(suite: Suite, candidate: Candidate | Function | object, scheduler: str | None = None) -> Ready:
    """Call inside suite_code. Fails on what is wrong with a candidate, or an estimator, before any trial is made."""
    if not isinstance(candidate, Candidate):
        return _passed_in(suite, candidate, scheduler)
    if candidate.recorded:
        return _recording(suite, candidate, candidate.recorded)
    if candidate.python:
        return _named(suite, candidate, candidate.python, scheduler)
    return _model(suite, candidate)


def _passed_in(suite: Suite, target: Any, scheduler: str | None) -> Ready:
    config = Candidate(python=getattr(target, "__qualname__", type(target).__name__))
    ready = _python(suite, config, target, "", scheduler)
    return _identified(ready, partial(identify, target, suite.folder))


def _named(suite: Suite, config: Candidate, spec: str, scheduler: str | None) -> Ready:
    parts = [spec_sha256(spec, suite.folder), [file_sha256(suite.path(name)) for name in config.files]]
    digest = sha256([*parts, config.batch_size] if config.batch_size else parts)
    is_elsewhere = scheduler or config.executor == "process"
    ready = _python(suite, config, spec if is_elsewhere else import_function(spec), digest, scheduler)
    if not (modules := listing(session_modules(spec, suite.folder))):
        return ready
    as_held = session_identity(spec, suite.folder)
    if as_held() is None:
        return ready
    if is_elsewhere:
        ready.warning = f"{spec} ran in other processes, from its files, without what this session holds in {modules}."
        return ready
    ready.warning = (
        f"{spec} ran as this session holds {modules}, which may differ from a fresh import. "
        "To run what is saved, use importlib.reload."
    )
    return _identified(ready, lambda: as_held() or Identity(""))


def _identified(ready: Ready, identity: Callable[[], Identity]) -> Ready:
    def digest(found: Identity) -> str:
        return sha256(uuid4().hex if found.unknown else [ready.source_sha256, found.sha256])

    before = identity()
    return replace(ready, source_sha256=digest(before), unidentified=before.unknown, rehash=lambda: digest(identity()))


def _python(suite: Suite, config: Candidate, target: Any, digest: str, scheduler: str | None) -> Ready:
    """`target` is module:function where another process is to import it."""
    batch_size, fields = config.batch_size, fields_of(suite.config)
    if is_estimator(target):
        batch_size, digest = batch_size or BATCH_SIZE, sha256([digest, fields])
    if not isinstance(target, str):
        target = as_function(target, fields)
    if scheduler:
        from evalkit.candidates.cluster import cluster_caller

        # Left alone, the cluster's size is the limit.
        caller, concurrency = cluster_caller(scheduler, suite, config, target), sys.maxsize
    elif isinstance(target, str):
        from evalkit.candidates.processes import Target, call_in_processes

        caller, concurrency = partial(call_in_processes, Target(target, fields), suite.folder), os.cpu_count() or 1
    else:
        caller, concurrency = partial(call_function, target), 1

    def call(work: Work) -> None:
        work.batch_size = batch_size
        caller(work)

    return Ready(config, digest, call, config.concurrency or concurrency)


def _model(suite: Suite, config: Candidate) -> Ready:
    from evalkit.candidates.models import model_caller

    prompt = read_text(suite.path(config.prompt)) if config.prompt else None
    shown = without_secrets(config)
    digest = sha256([shown.api, shown.base_url, shown.model, prompt, shown.params, shown.structured])
    return Ready(config, digest, model_caller(config, prompt, suite.config), config.concurrency or 8, prompt)


def _recording(suite: Suite, config: Candidate, name: str) -> Ready:
    rows, k = read_recording(suite, name), suite.config.trials
    ids = {case.id for case in suite.cases} | waiting_ids(suite)
    surplus = {id: extra for id, found in rows.items() if (extra := len(found) - k * (id in ids)) > 0}
    warnings = []
    if surplus:
        hidden = {case.id for case in suite.cases if case.held_out}
        warnings.append(
            f"{name}: {plural(sum(surplus.values()), 'surplus row')} not used, beyond k = {k} or with no "
            f"case (ids {listing(id for id in surplus if id not in hidden) or 'held out'})."
        )
    if k > 1 and (most := max(map(len, rows.values()), default=0)) < k:
        warnings.append(
            f"{name} has at most {plural(most, 'row')} a case, so at k = {k} the other trials count as errors. "
            f"To score what it recorded, use -k {most}."
        )
    return Ready(config, sha256(rows), partial(_replay, name, rows), warning=" ".join(warnings) or None)


def _replay(name: str, rows: dict[str, list[Recorded]], work: Work) -> None:
    while job := work.take():
        found = rows.get(job.id, [])
        if job.trial > len(found):
            work.finish(job, failed("missing", f"{name} has no row for this trial", None))
        elif error := found[job.trial - 1].error:
            work.finish(job, failed("recorded", error, None))
        else:
            work.finish(job, Outcome(Attempt("ok"), *plain(found[job.trial - 1].output)))
        work.tick()

"""A run may go on only as the same experiment."""

from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path

from evalkit.analyse.summary import worded
from evalkit.commands.planning import Candidates, Plan, choose, now
from evalkit.errors import EvalkitError
from evalkit.formatting import listing
from evalkit.gates.pairing import rule_changes
from evalkit.store.files import whole_lines
from evalkit.store.folder import Stored, Trials, is_completed
from evalkit.store.manifest import Change, Manifest, Source
from evalkit.suite.case import Case, content_sha256
from evalkit.suite.config import Config

OTHER_INPUT, ADDED = "with another input", "added"


def own_candidates(stored: Stored, config: Config, given: Candidates) -> Candidates:
    names = list(stored.manifest.sources)
    if given is not None:
        if set(asked := choose(config, given)) != set(names):
            raise EvalkitError(
                f"That run's candidates are {listing(names)}, not {listing(asked)}. Name those, or start a new run."
            )
        return given
    if missing := [name for name in names if name not in config.candidates and ":" not in name]:
        raise EvalkitError(
            f"That run's candidate {listing(missing)} is not in the suite. Put it back, or pass it in `candidates`."
        )
    return names


def case_changes(old: list[Case], new: list[Case]) -> list[Change]:
    # Most cases stand unchanged in their place, and a million need not be looked up by id.
    others = [(a, b) for a, b in zip_longest(old, new) if a != b]
    before, after = {a.id: a for a, _ in others if a}, {b.id: b for _, b in others if b}
    both = [(before[id], case) for id, case in after.items() if id in before and before[id] != case]
    lists = {
        OTHER_INPUT: [b.id for a, b in both if (a.input, a.ticket) != (b.input, b.ticket)],
        "with another reference": [b.id for a, b in both if a.expected != b.expected],
        "with another group, flag, rationale or metadata": [
            b.id for a, b in both if a.sha256 == b.sha256 and content_sha256(a) != content_sha256(b)
        ],
        "removed": [id for id in before if id not in after],
        ADDED: [id for id in after if id not in before],
    }
    return [Change(what, ids) for what, ids in lists.items() if ids]


def continued(stored: Stored, plan: Plan) -> Manifest:
    """The manifest to go on with. Raises if anything changed that the finished trials depend on."""
    old, new = stored.manifest, plan.manifest
    changes = rule_changes(old.rules, new.rules)
    if old.cases_sha256 != new.cases_sha256:
        changes += case_changes(stored.cases, plan.cases)

    def carry_over(what: str, was: Source | None, source: Source, trials: Iterable[Trials], file: Path) -> None:
        if was and was.sha256 == source.sha256:
            source.since = was.since
        elif any(is_completed(trial) for found in trials for trial in found.at):
            part = "prompt" if was and was.prompt != source.prompt else "code, files, recording or model settings"
            changes.append(Change(f"the {part} of {what}"))
        else:
            source.since = len(whole_lines(file))

    for name, source in new.sources.items():
        trials = stored.recorded[name]
        carry_over(f"candidate {name}", old.sources[name], source, [trials], stored.folder / "trials.jsonl")
        moved = stored.config.candidates[name].abstain_below != plan.candidates[name].config.abstain_below
        if moved and any(map(is_completed, trials.at)):
            changes.append(Change(f"abstain_below of candidate {name}"))
    for name, judge in new.judges.items():
        if name in old.judges and judge.source:
            verdicts, file = stored.verdicts[name].values(), stored.folder / "verdicts.jsonl"
            carry_over(f"judge {name}", old.judges[name].source, judge.source, verdicts, file)
    if changes:
        hidden = {case.id for case in (*stored.cases, *plan.cases) if case.held_out}
        raise EvalkitError(
            f"Cannot resume {stored.folder}. Changed since it began: {'; '.join(worded(changes, hidden))}. "
            "Undo that, or start a new run. `evalkit score` applies new references and rules afterwards."
        )
    new.sources = {name: new.sources[name] for name in old.sources}
    new.provenance = old.provenance | {"resumed": [*old.provenance.get("resumed", []), now()]}
    new.baseline, new.rescored = old.baseline, old.rescored
    return new

"""Edits to a suite's cases. Each is checked, written, logged and re-scored, or else leaves no trace."""

import getpass
import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import pandas as pd

from evalkit import formatting
from evalkit.analyse.evaluation import Evaluation
from evalkit.analyse.summary import worded
from evalkit.commands.planning import now
from evalkit.commands.rescoring import rescore
from evalkit.commands.resuming import case_changes
from evalkit.errors import EvalkitError, quoted, suggestion
from evalkit.importer.destination import (
    PRODUCTION,
    Destination,
    Record,
    has_production,
    is_held_out,
    one_spaced,
    parts_of,
)
from evalkit.importer.personal import redact
from evalkit.results import Run, inside, load_run
from evalkit.store.files import rewrite
from evalkit.suite.case import Expected, cases_sha256, ticket_text
from evalkit.suite.case_file import Layout, References, spell
from evalkit.suite.folder import Suite
from evalkit.suite.recordings import WAITING
from evalkit.suite.values import as_flag, as_text, fold, sha256
from evalkit.workbench import case_file
from evalkit.workbench.effect import Edit, before_and_after, in_words
from evalkit.workbench.trying import as_input, suite_of

LOG = "edits.jsonl"
Answer = str | list[str] | Mapping[str, str | list[str] | None]
_AGAIN = "run = run.score() in Python, or the Re-score button in the notebook"


def unseen_changes(run: Evaluation, suite: Suite) -> str:
    """How the suite's cases differ from those that the run was scored on."""
    same = [case for case in suite.cases if case.id in run.stored.index]
    changes = worded(case_changes(run.cases, same), {c.id for c in (*run.cases, *suite.cases) if c.held_out})
    if (added := len(suite.cases) - run.manifest.suite_cases) > 0 or (added and not changes):
        changes.append(f"{formatting.plural(abs(added), 'case')} {'added' if added > 0 else 'removed'}")
    return "; ".join(changes)


def _edit_folders(run: Evaluation) -> Iterator[Path]:
    stem = re.sub(r"-edit-\d+$", "", run.folder.name)
    return (run.folder.with_name(f"{stem}-edit-{n}") for n in count(1))


def after_edits(run: Run) -> Run:
    """The run as its last edit left it, if that is the one that matches the suite."""
    old = inside(run)
    with suppress(EvalkitError):
        edited = list(takewhile(Path.exists, _edit_folders(old)))
        if edited and unseen_changes(old, suite := suite_of(old)):
            last = load_run(edited[-1], reveal=old.reveal)
            if inside(last).manifest.provenance == old.manifest.provenance and not unseen_changes(inside(last), suite):
                return last
    return run


def waiting_tickets(run: Evaluation) -> tuple[dict[str, str], int]:
    """By id, the unlabelled tickets that may be shown, and how many more are held out."""
    suite = suite_of(run)
    path, done = suite.path(suite.config.cases).with_name(WAITING), {case.id for case in suite.cases}
    rows = {id: row for id, row in _destination(suite).waiting.items() if id not in done} if path.exists() else {}
    shown = {id: ticket_text(row["input"]) for id, row in rows.items() if run.reveal or not is_held_out(row)}
    return shown, len(rows) - len(shown)


class Editor:
    """Follows its own edits, so that the next one starts from the last one's scores."""

    def __init__(self, run: Evaluation) -> None:
        self.run = run

    def edit(self, id: str, expected: Answer | None, critical: bool | None, why: str, who: str | None) -> Edit:
        suite, seen = self._open(why)
        path, id = suite.path(suite.config.cases), as_text(id)
        position = self._find(id, {case.id: case.held_out for case in suite.cases}, "case")
        old = suite.cases[position]
        if (flag := old.critical if critical is None else as_flag(critical)) is None:
            raise EvalkitError(f"critical {quoted(critical)} is not a yes or a no. Give True or False.")
        references = old.expected if expected is None else _references(suite, expected, old.expected)
        why = redact(why)
        # The old rationale argues for the old reference.
        rationale = why.strip() if old.rationale and references != old.expected else old.rationale
        new = msgspec.structs.replace(old, expected=references, critical=flag, rationale=rationale)
        if not (
            keys := [key for key in ("expected", "critical", "rationale") if getattr(old, key) != getattr(new, key)]
        ):
            raise EvalkitError(f"That changes nothing in {quoted(id)}. Give another reference, or mark it otherwise.")
        number, row, cells = case_file.changed_cells(path, suite.config, position, old, new)
        if case_file.is_spreadsheet(path):
            cells = {c: value for c, value in cells.items() if fold(c) != "rationale"}
            steps = (
                f"put {as_text(v) or 'nothing'} in {'the' if c in row else 'a new'} column {quoted(c)}"
                for c, v in cells.items()
            )
            edited = replace(suite, cases=[new if case is old else case for case in suite.cases])
            with TemporaryDirectory() as folder:
                would = in_words(before_and_after(self.run, rescore(self.run, edited, out=folder, baseline=None)))
            step = f"In row {number}, {' and '.join(steps)}. Save it, then re-score ({_AGAIN}). That will give:"
            raise case_file.refusal(path, "\n".join([step, *would]))
        before, after = ({key: getattr(case, key) for key in keys} for case in (old, new))
        said = [
            f"{field} is now {_shown(new.expected.get(field))}, not {_shown(old.expected.get(field))}"
            for field in old.expected | new.expected
            if old.expected.get(field) != new.expected.get(field)
        ] + ["marked critical" if flag else "no longer critical"] * (flag != old.critical)
        content = case_file.with_row(path, seen, suite.config.encoding, number, row | cells)
        entry = {"action": "edit", "id": id, "old": before, "new": after, "why": why, "who": who}
        return self._commit(suite, seen, lambda: rewrite(path, content), entry, f"{id}: {'; '.join(said)}.")

    def waiting(self) -> pd.DataFrame:
        return pd.DataFrame(list(waiting_tickets(self.run)[0].items()), columns=["id", "ticket"], dtype="str")

    def label(self, id: str, expected: Answer, why: str, who: str | None) -> Edit:
        suite, seen = self._open(why)
        destination, id = _destination(suite), as_text(id)
        self._find(id, {key: is_held_out(row) for key, row in destination.waiting.items()}, "waiting row")
        case = destination.waiting[id] | {"id": id, "expected": _references(suite, expected, {})}
        return self._add(suite, seen, destination, case, [], {"action": "label", "why": redact(why), "who": who})

    def add_regression(
        self,
        ticket: str | Record,
        expected: Answer,
        predicted: Answer | None,
        names: Sequence[str],
        critical: bool,
        why: str,
        who: str | None,
    ) -> Edit:
        suite, seen = self._open(why)
        typed, why, destination = as_input(suite, ticket), redact(why, names), _destination(suite)
        safe = redact(typed, names) if isinstance(typed, str) else {k: redact(v, names) for k, v in typed.items()}
        words = one_spaced(safe)
        for id, other in destination.inputs.items():
            if one_spaced(other) == words or parts_of(safe) <= parts_of(other):
                named = "held out" if id in destination.held_out and not self.run.reveal else quoted(id)
                raise EvalkitError(f"The suite already has this ticket ({named}). Edit or label that one instead.")
        id = f"reg-{sha256(words)[:8]}"
        case = {"id": id, "input": safe, "expected": _references(suite, expected, {}), "rationale": why.strip()}
        answers = []
        if predicted is not None:
            if not has_production(suite.config):
                raise EvalkitError(f"The suite has no recorded candidate {PRODUCTION}. Leave `predicted` out.")
            answers = [{"id": id, **_references(suite, predicted, {})}]
        entry = {"action": "add_regression", "why": why, "who": who}
        edit = self._add(suite, seen, destination, case | ({"critical": True} if critical else {}), answers, entry)
        edit._said.append(
            f"Stored as: {formatting.clip(words, 300)} Check it: unlisted names and postal addresses stay."
        )
        if has_production(suite.config) and not answers:
            edit._said.append(f"{PRODUCTION} has no recorded answer to it, which a run counts as an error.")
        required = [name for name, field in suite.config.output.items() if field.required]
        if missing := [name for answer in answers for name in required if name not in answer]:
            edit._said.append(f"{PRODUCTION}'s answer has no {formatting.listing(missing)}, so it fails `shape`.")
        return edit

    def _add(
        self, suite: Suite, seen: bytes, destination: Destination, case: Record, answers: list[Record], entry: Record
    ) -> Edit:
        said = ", ".join(f"{field} {_shown(label)}" for field, label in case["expected"].items())
        if case_file.is_spreadsheet(destination.file):
            step = f"Add a row with the id {case['id']}, {said} and this ticket, then run the suite again:"
            raise case_file.refusal(destination.file, f"{step}\n{ticket_text(case['input'])}")
        if answers and case_file.is_spreadsheet(destination.recording):
            raise case_file.refusal(destination.recording, "Leave `predicted` out, and add that row yourself.")
        entry |= {"id": case["id"], "old": None, "new": {"expected": case["expected"]}}
        with case_file.all_or_nothing(destination.waiting_file, *[destination.recording] * bool(answers)):
            return self._commit(
                suite, seen, lambda: destination.save([case], [], answers, {}), entry, f"Added {case['id']}: {said}."
            )

    def _open(self, why: str) -> tuple[Suite, bytes]:
        """The suite and its case file, which must hold the cases that the analyst has been looking at."""
        if not isinstance(why, str) or not why.strip():
            raise EvalkitError("An edit needs a reason, which goes into the log. Say why.")
        suite = suite_of(self.run)
        path = suite.path(suite.config.cases)
        seen = case_file.content(path) or b""
        if changes := unseen_changes(self.run, suite):
            raise EvalkitError(
                f"{path.name} has changed since this run was scored ({changes}), so nothing was written. "
                f"Take those changes in ({_AGAIN}), and edit again."
            )
        return suite, seen

    def _find(self, id: str, held_out: dict[str, bool], noun: str) -> int:
        if id not in held_out:
            near = suggestion(id, (key for key, hidden in held_out.items() if not hidden))
            raise EvalkitError(f"The suite has no {noun} with the id {quoted(id)}.{near or ' Check the id.'}")
        if held_out[id] and not self.run.reveal:
            raise EvalkitError(f"{quoted(id)} is held out. To read or edit it, open the run with reveal=True.")
        return list(held_out).index(id)

    def _commit(self, suite: Suite, seen: bytes, write: Callable[[], None], entry: Record, said: str) -> Edit:
        path, log, old = suite.path(suite.config.cases), suite.folder / LOG, self.run
        out = next(folder for folder in _edit_folders(old) if not folder.exists())
        who = entry.pop("who") or _user()
        if case_file.content(path) != seen:
            raise EvalkitError(f"{path.name} changed during the edit, so nothing was written. Edit again.")
        with case_file.all_or_nothing(path, log):
            write()
            edited = suite_of(old)
            hashes = {"before": cases_sha256(suite.cases), "after": cases_sha256(edited.cases)}
            line = json.dumps({"when": now(), "who": who, **entry, **hashes}, ensure_ascii=False)
            earlier = (case_file.content(log) or b"").rstrip()
            rewrite(log, b"\n".join(filter(None, [earlier, line.encode()])) + b"\n")
            self.run = rescore(old, edited, out=out, baseline=None, replay=entry["old"] is None)
        notes = []
        if entry["id"] not in self.run.stored.index:
            notes.append(
                f"{entry['id']} has no stored output, so it is in no figure, and no gate can pass until a new run: "
                f"evalkit run {shlex.quote(str(suite.folder))}"
            )
        if others := [change.what for change in self.run.manifest.rescored[-1].changes if not change.ids]:
            notes.append(f"The figures also take in other changes: {'; '.join(others)}.")
        case, gates = next(case for case in edited.cases if case.id == entry["id"]), edited.config.gates.values()
        if case.critical and not any(fold(key) == "critical" for gate in gates for key in gate.where):
            notes.append(
                "No gate selects critical cases, so the mark only puts this one first. To enforce it, add a gate "
                "with where = { critical = true } to suite.toml."
            )
        return Edit(entry["id"], Run(self.run), before_and_after(old, self.run), [said, *notes], path)


def _destination(suite: Suite) -> Destination:
    if not suite.has_ids:
        raise EvalkitError(f"The cases in {suite.config.cases} have no ids, so none can be added. Give each an id.")
    destination = Destination(suite.folder)
    destination.read([], [])
    return destination


def _references(suite: Suite, given: Answer, kept: Expected) -> Expected:
    """Read as a case file's would be, so that a slip is refused rather than made a new label."""
    fields = list(suite.config.fields("label"))
    named = given if isinstance(given, Mapping) else {fields[0]: given}
    try:
        merged = kept | {spell(name, "the label field", fields): value for name, value in named.items()}
        return References(suite.config).read({"expected": merged}, Layout(None, "", "expected", {}, {}, {}))
    except ValueError as problem:
        raise EvalkitError(f"Nothing was changed: {problem}") from None


def _shown(reference: object) -> str:
    return "left out" if reference is None else quoted(reference)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"

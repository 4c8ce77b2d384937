"""`evalkit import`: from a helpdesk's export to a suite."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError, not_one_of, quoted, raise_all
from evalkit.intake.columns import Options
from evalkit.intake.destination import PRODUCTION, Destination, Record, same_ticket
from evalkit.intake.export import CONTENT_ID, Export, Ticket, draw, sample_of
from evalkit.intake.labels import Labels
from evalkit.intake.personal import KINDS, NAME
from evalkit.load.case import ticket_text
from evalkit.load.recordings import typed
from evalkit.load.suite import PathArg
from evalkit.load.values import as_text, is_blank
from evalkit.text import listing, plural

_HELD_AS_BEFORE = "--hold-out applies to new cases only: one that was open may already have been tuned on."
_REGRESSION = "reg-"


def import_file(
    file: PathArg,
    *,
    into: PathArg,
    id: str | None = None,
    inputs: Sequence[str] = (),
    expected: Sequence[str] = (),
    predicted: Sequence[str] = (),
    maps: Sequence[str] = (),
    keep: Sequence[str] = (),
    names: Sequence[str] = (),
    sample: int | None = None,
    hold_out: float | None = None,
    regression: bool = False,
) -> list[str]:
    """Add an export's tickets to a suite, new or not. Returns the lines to tell the user."""
    if sample is not None and sample < 1:
        raise EvalkitError(f"--sample {sample} would import nothing. Give 1 or more.")
    if hold_out is not None and not 0 <= hold_out <= 1:
        raise EvalkitError(f"--hold-out {hold_out:g} is not a fraction from 0 to 1. Write 20% as 0.2.")
    suite = Destination(Path(into))
    if Path(file).resolve() in (path.resolve() for path in (suite.file, suite.waiting_file, suite.recording)):
        raise EvalkitError(f"{file} is one of the files that the import writes. Rename it, or choose another --into.")
    options = Options(id, inputs, expected, predicted, keep, names)
    export = Export(Path(file), options, None if suite.is_new else suite.config)
    choice = export.choice
    suite.read(list(choice.expected), [field for field in choice.predicted if field not in choice.expected])
    if choice.predicted:
        suite.read_answers()
    labels = Labels(suite.config.fields("label"), maps, suite.open_fields)
    _read_references(export, labels)
    export.merge_repeats()
    plan = _Plan(export, suite, labels)
    plan.place(sample, hold_out or 0, _REGRESSION if regression else "")
    spellings = {name: sorted(set(known.values())) for name, known in labels.spellings.items()}
    suite.save(plan.cases, plan.waiting, plan.answers, spellings)
    return [
        f"Read {plural(export.size, 'row')} from {export.name}.",
        *choice.describe(),
        *export.describe(),
        *labels.unused_maps(),
        *([_HELD_AS_BEFORE] if hold_out and plan.tally["present"] else []),
        *(
            f"Labels of {name}: {listing((quoted(s) if ',' in s else s for s in spellings[name]), 25)}."
            for name in spellings
            if suite.is_new and spellings[name]
        ),
        *plan.counts(),
        *plan.about_production(),
        *plan.about_personal_data(),
        plan.next_step(),
    ]


def _read_references(export: Export, labels: Labels) -> None:
    problems = []
    for name, column in export.choice.expected.items():
        cells = [labels.values(name, ticket.cells.get(column)) for ticket in export.tickets]
        labels.learn(name, (value for values in cells for value in values))
        unknown: dict[str, list[int]] = {}
        for ticket, values in zip(export.tickets, cells, strict=True):
            if values:
                ticket.expected[name] = labels.spelt(name, values)
            for value in values:
                if not labels.knows(name, value):
                    unknown.setdefault(value, []).append(ticket.row)
        problems += [
            f"{export.name}, row {rows[0]} ({plural(len(rows), 'row')} in all), column {quoted(column)}: "
            + not_one_of(name, value, labels.fields[name].allowed)
            for value, rows in list(unknown.items())[:30]
        ]
    if problems:
        problems.append(
            "Nothing was imported. Translate each with --map VALUE=LABEL (--map VALUE= leaves its rows "
            "unlabelled), add it to the labels in suite.toml, or name another column with --expected "
            "FIELD=COLUMN."
        )
    raise_all(problems)


def _outline(text: str) -> str:
    """The same for a ticket with and without its names, as long as they have capitals."""
    return " ".join(word for word in re.findall(r"\w+", text) if word.lower() == word)


class _Plan:
    """What the import will add, and what to say about it."""

    def __init__(self, export: Export, suite: Destination, labels: Labels) -> None:
        self.export, self.suite, self.labels, self.choice = export, suite, labels, export.choice
        self.cases: list[Record] = []
        self.waiting: list[Record] = []
        self.answers: list[Record] = []
        self.recorded = dict(suite.answered)
        self.tally: Counter[str] = Counter()
        self.other_text: list[str] = []
        self.strays: Counter[str] = Counter()  # production's answers that are not labels
        # A row without an id may be there under one that an earlier export, or a person, gave it.
        self._by_text: dict[str, list[str]] = defaultdict(list)
        for id, value in suite.inputs.items():
            text = " ".join(ticket_text(value).split())
            if not CONTENT_ID.search(id):
                self._by_text[_outline(text) if NAME in text else text].append(id)

    def place(self, sample: int | None, hold_out: float, prefix: str) -> None:
        tickets = self.export.tickets
        # Drawn from the whole export, so that the same command adds nothing the second time.
        chosen = {ticket.id for ticket in tickets}
        if sample:
            chosen = sample_of([t for t in tickets if t.expected], sample)
            chosen |= sample_of([t for t in tickets if not t.expected], sample)
        references = {case.id: case.expected for case in self.suite.cases}
        placed: set[str] = set()
        for ticket in tickets:
            if id := self._present_as(ticket):
                if not self._is(ticket, id):
                    self.other_text.append(id)
                    continue
                if id not in references and ticket.expected and id not in placed:
                    case, waiting = self._case(ticket, id, hold_out), self.suite.waiting[id]
                    # Whichever of the two had names taken out.
                    self.cases.append((waiting | case if self.choice.names else case | waiting) | {"id": id})
                    self.tally["labelled"] += 1
                else:
                    self.tally["present"] += 1
                    kept = references.get(id, {})
                    self.tally["relabelled"] += any(kept.get(k, v) != v for k, v in ticket.expected.items())
            elif ticket.id in chosen:
                id = prefix + ticket.id.removeprefix(prefix)
                (self.cases if ticket.expected else self.waiting).append(self._case(ticket, id, hold_out))
            else:
                self.tally["unsampled"] += 1
                continue
            placed.add(id)
            if self.choice.predicted:
                self._record(ticket, id)

    def _present_as(self, ticket: Ticket) -> str | None:
        """An earlier import may have had other options."""
        ids = [prefix + id for id in (ticket.id, ticket.content_id) for prefix in ("", _REGRESSION)]
        if found := next((id for id in ids if id in self.suite.inputs), None):
            return found
        if ticket.own_id:
            return None
        keys = (ticket.text, _outline(ticket.text), _outline(self.export.without_names(ticket, ticket.text)))
        return next((id for key in keys for id in self._by_text.get(key, ()) if self._is(ticket, id)), None)

    def _is(self, ticket: Ticket, id: str) -> bool:
        return same_ticket(self.suite.inputs[id], self.suite.shaped(self.choice.inputs, ticket.parts))

    def _case(self, ticket: Ticket, id: str, hold_out: float) -> Record:
        parts = [self.export.without_names(ticket, part) for part in ticket.parts]
        case: Record = {"id": id, "input": self.suite.shaped(self.choice.inputs, parts)}
        if ticket.expected:
            case["expected"] = ticket.expected
        for column in self.choice.keep:
            if not is_blank(value := ticket.cells.get(column)):
                case[self.suite.key_for(column)] = self.export.safe(ticket, column, value)
        if draw(id.removeprefix(_REGRESSION), "hold out") < hold_out:
            case = {key: value for key, value in case.items() if key.lower() != "held_out"}
            case["held_out"] = True
        return case

    def _record(self, ticket: Ticket, id: str) -> None:
        output: Record = {}
        strays = []
        for name, column in self.choice.predicted.items():
            field, cell = self.suite.config.output[name], ticket.cells.get(column)
            if field.type == "label":
                values = self.labels.values(name, cell)
                values = [v if self.labels.knows(name, v) else self.export.safe(ticket, column, v) for v in values]
                strays += [f"{name} {quoted(v)}" for v in values if not self.labels.knows(name, v)]
                strays += [] if values or field.multiple or not field.required else [f"a blank {name}"]
                value: Any = self.labels.spelt(name, values)
            else:
                value = self.export.safe(ticket, column, typed(as_text(cell), field, is_table=True))
            if field.required or not is_blank(value):
                output[name] = value
        if id in self.recorded:
            self.tally["answered otherwise"] += self.recorded[id] != output
        else:
            self.recorded[id] = output
            nested = not output or output.keys() & {"id", "trial"}
            self.answers.append({"id": id, **({"output": output} if nested else output)})
            self.strays.update(strays)

    def counts(self) -> Iterator[str]:
        tally, suite = self.tally, self.suite
        held_out = sum(case.get("held_out") is True for case in self.cases)
        yield (
            f"Added {plural(len(self.cases), 'case')} to {suite.file}"
            + (f", {held_out:,} of them held out" if held_out else "")
            + (f"; {tally['labelled']:,} had been waiting for a label." if tally["labelled"] else ".")
        )
        if tally["present"]:
            other = f" ({n:,} with another label there, which stays)" if (n := tally["relabelled"]) else ""
            yield f"Skipped {plural(tally['present'], 'row')} already present{other}."
        if self.other_text:
            yield (
                f"Skipped {plural(len(self.other_text), 'row')} whose id is already present with another "
                f'text ({listing(self.other_text)}). If they are other tickets, import with --id "".'
            )
        if tally["unsampled"]:
            yield f"Left {plural(tally['unsampled'], 'row')} out of the sample."
        if self.waiting:
            yield (
                f"Put {plural(len(self.waiting), 'row')} without a label in {suite.waiting_file}, to be "
                "labelled in the explore notebook."
            )
        if suite.is_new:
            yield f"Wrote {suite.toml}."

    def about_production(self) -> Iterator[str]:
        if not self.choice.predicted:
            return
        config, recording = self.suite.config, self.suite.recording
        yield f"Recorded {plural(len(self.answers), 'answer')} of the candidate {PRODUCTION} in {recording}."
        if changed := self.tally["answered otherwise"]:
            yield (
                f"Kept {plural(changed, 'earlier answer')} where this export differs. To replace all, "
                "delete that file and import each export again."
            )
        if self.strays:
            answers = listing(f"{answer} ({count:,})" for answer, count in self.strays.most_common())
            yield (
                f"These answers are not labels, and will fail `shape`: {answers}. Add a real one to the "
                f"labels in suite.toml; for another spelling, delete {recording.name} and import again with "
                "--map."
            )
        if missing := [n for n, field in config.output.items() if field.required and n not in self.choice.predicted]:
            yield (
                f"The suite also requires {listing(missing)}, so these answers will fail `shape`. Give a "
                "--predicted for each, or set required = false."
            )
        if unanswered := sum(case.id not in self.recorded for case in self.suite.cases):
            yield (
                f"{PRODUCTION} has no answer for {plural(unanswered, 'earlier case')}; a run counts each as an error."
            )
        if config.trials > 1:
            yield f"The suite asks for {config.trials} trials, but {PRODUCTION} answered once: use -k 1."

    def about_personal_data(self) -> Iterator[str]:
        if not (written := [*self.cases, *self.waiting, *self.answers]):
            return
        text = as_text(written)
        counts = [f"{n:,} {mark}" for mark in (*KINDS, NAME) if (n := text.count(mark))]
        yield f"Personal data replaced: {', '.join(counts) or 'none found'}."
        names = "names outside the --names columns" if self.choice.names else "people's names (no --names was given)"
        yield (
            f"Redaction cannot catch {names}, postal addresses, birth dates, passwords, order or account "
            "numbers, or details that are spelt out or oddly written. Read the cases before you share them."
        )
        if people := self.choice.other_people:
            flags = " ".join(f"--names {shlex.quote(column)}" for column in people[:4])
            yield f"To take names out too, remove what was added and import again with: {flags}"

    def next_step(self) -> str:
        suite = self.suite
        folder = shlex.quote(str(suite.folder))
        if not self.cases and not suite.cases:
            return f"Next: the suite has no case yet. Label a few rows of {self.export.name}, and import it again."
        if suite.config.candidates or self.recorded:
            alone = f" -c {PRODUCTION} -k 1" if self.choice.predicted and suite.config.trials > 1 else ""
            return f"Next: evalkit run {folder}{alone}"
        return (
            f"Next: add a candidate to {suite.toml}, or import again with --predicted FIELD=COLUMN; then: "
            f"evalkit run {folder}"
        )

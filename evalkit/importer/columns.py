"""Works out which columns of an export hold the id, the ticket and the labels."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from evalkit.errors import EvalkitError, not_one_of, quoted, suggestion
from evalkit.formatting import listing
from evalkit.suite.config import Config
from evalkit.suite.values import as_list, fold


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


# As `plain` spells them, the likeliest first.
IDS = _names(
    """ticket id, issue key, conversation id, incident id, case id, ticket number, case number, id de ticket,
    id del ticket, key, id, issue id, number, numero, ticket #, #"""
)
SUBJECTS = _names(
    """subject, ticket subject, summary, title, conversation title, source subject, short description, asunto,
    titulo, resumen, betreff, sujet, objet, assunto"""
)
BODIES = _names(
    """description text, description, ticket description, body, message body, source body, first message,
    initial message, message, ticket text, text, input text, input, content, descripcion, mensaje, texto,
    beschreibung, nachricht, descricao, details, question, comment, ticket"""
)
CATEGORIES = _names(
    """expected, expect, category, ticket category, label, intent, categoria, kategorie, categorie, topic,
    ticket type, issue type, issuetype, request type, type, tipo, typ"""
)
PRIORITIES = _names("priority, ticket priority, urgency, severity, prioridad, urgencia, prioritat, priorite")
PEOPLE = _names(
    """requester, requester name, reporter, reporter displayname, assignee, assignee name, submitter, creator,
    agent, name, full name, first name, last name, contact name, customer name, user name, author name,
    source author name, message author name, solicitante, nombre"""
)
_CONFIDENCE = "confidence"


@lru_cache(4096)
def plain(column: str) -> str:
    """ "Incident ID*+" is "incident id", and Jira's "Custom field (Topic)" is "topic"."""
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", fold(column[:200])))
    text = re.sub(
        r"^custom field \((.*)\)$|^(?:fields|custom_attributes|custom_fields)\.(.*?)(?:\.name)?$", r"\1\2", text
    )
    return " ".join(re.findall(r"[^\W_]+|#", text))


class HeaderWords:
    """Tells the header from a title above it."""

    def __init__(self, named: Iterable[str]) -> None:
        self.names = {*IDS, *SUBJECTS, *BODIES, *CATEGORIES, *PRIORITIES, *PEOPLE, *map(plain, named)} - {""}

    def __contains__(self, cell: object) -> bool:
        # Split at the wrong separator, "id;;;" must not pass for "id".
        return not re.search("[,;|\t]", str(cell)) and plain(str(cell)) in self.names


@dataclass
class Options:
    """The options of `evalkit import` that name columns."""

    id: str | None
    inputs: Sequence[str]
    expected: Sequence[str]
    predicted: Sequence[str]
    keep: Sequence[str]
    names: Sequence[str]

    @property
    def named(self) -> list[str]:
        pairs = [pair.split("=", 1)[-1] for pair in (*self.expected, *self.predicted)]
        return [self.id or "", *self.inputs, *pairs, *self.keep, *self.names]


class Choice:
    """The columns that the options name, and the usual ones where they name none."""

    def __init__(self, file: str, filled: dict[str, bool], options: Options, config: Config | None) -> None:
        """`filled` says of each column whether it has a value; `config` is None for a new suite."""
        self.file, self.filled, self.config = file, filled, config
        self.keep = list(dict.fromkeys(map(self._named, options.keep)))
        kept_people = [column for column in self.keep if plain(column) in PEOPLE]
        self.names = list(dict.fromkeys([*map(self._named, options.names), *kept_people]))
        self.expected = self._fields("--expected", options.expected, [])
        self.predicted = self._fields("--predicted", options.predicted, list(self.expected))
        self.inputs = list(dict.fromkeys(map(self._named, options.inputs))) or self._usual_inputs()
        self.id = self._named(options.id) if options.id else None
        if options.id is None:
            self.id = self._usual([(config and config.columns.id) or "", *IDS], self.inputs)
        if not self.expected:
            answered = [field for field in self.predicted if field != _CONFIDENCE]
            # A lone bare --predicted answers whichever field a new suite turns out to have.
            bare = len(answered) == 1 and any("=" not in pair for pair in options.predicted)
            self.expected = self._usual_expected([] if bare else answered)
            if bare:
                self.predicted = self._fields("--predicted", options.predicted, list(self.expected))
        for column in set(self.inputs) & set(self.expected.values()):
            raise EvalkitError(
                f"{quoted(column)} is both the ticket and its label, so a candidate would see the answer. "
                "Take it out of --input."
            )
        for field in self.predicted if config is None else ():
            if field not in self.expected and field != _CONFIDENCE:
                raise EvalkitError(
                    f"--predicted: {not_one_of('the field', field, [*self.expected, _CONFIDENCE])} Give its "
                    f"references with --expected {field}=COLUMN."
                )

    def _cannot_tell(self, what: str, remedy: str) -> EvalkitError:
        columns = listing(map(quoted, self.filled), 100)
        return EvalkitError(f"{self.file}: {what} The columns are {columns}. {remedy}")

    def _named(self, name: str) -> str:
        for spelling in (str, fold, plain):
            found = [column for column in self.filled if spelling(column) == spelling(name)]
            if len(found) == 1:
                return found[0]
        raise self._cannot_tell(
            f"there is no column {quoted(name)}.", suggestion(name, self.filled).strip() or "Name one."
        )

    def _usual(self, names: Iterable[str], taken: Iterable[str | None], *, empty: bool = False) -> str | None:
        free = [column for column in self.filled if column not in taken and (empty or self.filled[column])]
        by_name = {plain(re.sub(r" \(\d+\)$", "", column)): column for column in reversed(free)}
        return next((by_name[plain(name)] for name in names if plain(name) in by_name.keys() - {""}), None)

    def _fields(self, option: str, pairs: Sequence[str], new_fields: list[str]) -> dict[str, str]:
        known = list(self.config.fields("label")) if self.config else new_fields
        first = known[0] if known else "category"
        if self.config and option == "--predicted":
            known = list(self.config.output)
        columns: dict[str, str] = {}
        for pair in pairs:
            written, column = pair.split("=", 1) if "=" in pair else (first, pair)
            field = next((name for name in known if fold(name) == fold(written)), written.strip())
            if self.config and field not in known:
                raise EvalkitError(f"{option}: {not_one_of('the field', field, known)} See [output] in suite.toml.")
            if not field or fold(field) in map(fold, columns):
                raise EvalkitError(f"{option} {quoted(pair)}: name each field once, like {first}=COLUMN.")
            columns[field] = self._named(column)
        return columns

    def _usual_inputs(self) -> list[str]:
        taken = [*self.expected.values(), *self.predicted.values()]
        own = [self._usual([name or ""], taken) for name in as_list(self.config and self.config.columns.input)]
        found = own if all(own) else [self._usual(SUBJECTS, taken), self._usual(BODIES, taken)]
        if found[0] and plain(found[-1] or "") == "ticket":
            found = found[:1]  # beside a subject, that is the ticket's number
        if not any(found):
            raise self._cannot_tell("cannot tell which column holds the ticket.", "Name it: --input COLUMN")
        return [column for column in found if column]

    def _usual_expected(self, new_fields: list[str]) -> dict[str, str]:
        fields = list(self.config.fields("label")) if self.config else new_fields
        given = self.config.columns.expected if self.config else None
        own = given if isinstance(given, dict) else dict.fromkeys(fields[:1], given or "")
        taken = [self.id, *self.inputs, *self.predicted.values()]
        # A new suite takes a priority where there is no category, and a blank column as a last resort.
        for default, empty in (("category", False), ("priority", False), ("category", True)):
            tried = fields or [default]
            main = next((field for field in tried if plain(field) not in PRIORITIES), None)
            found: dict[str, str] = {}
            for field in tried:
                usual = CATEGORIES if field == main else PRIORITIES if plain(field) in PRIORITIES else []
                names = [own.get(field, ""), f"expected {field}", f"expect {field}", field, *usual]
                if column := self._usual(names, [*taken, *found.values()], empty=empty):
                    found[field] = column
            if found:
                return found
        if self.config:
            return {}
        remedy = f"Name it: --expected {tried[0]}=COLUMN. If there is none, add one and label a few rows."
        raise self._cannot_tell("cannot tell which column holds the right label.", remedy)

    def describe(self) -> list[str]:
        parts = [f"id from {quoted(self.id) if self.id else 'the content of each ticket'}"]
        parts.append(f"ticket from {' and '.join(map(quoted, self.inputs))}")
        parts += [f"{field} from {quoted(column)}" for field, column in self.expected.items()]
        parts += [f"production's {field} from {quoted(column)}" for field, column in self.predicted.items()]
        parts += [f"kept {listing(map(quoted, self.keep))}"] if self.keep else []
        lines = [f"Columns: {'; '.join(parts)}."]
        used = [self.id, *self.inputs, *self.expected.values(), *self.predicted.values(), *self.keep]
        dropped = [column for column in self.filled if column not in used]
        if dropped:
            lines.append(f"Dropped: {listing(map(quoted, dropped), 15)}. Keep one for slicing with --keep COLUMN.")
        for column in used:
            if (twin := f"{column} (2)") in dropped and self.filled[twin]:
                lines.append(f"The header has {quoted(column)} twice. The second is called {quoted(twin)}.")
        if not self.expected:
            lines.append("No column looks like a label. If one is, name it: --expected FIELD=COLUMN")
        return lines

    @property
    def other_people(self) -> list[str]:
        return [c for c, filled in self.filled.items() if filled and plain(c) in PEOPLE and c not in self.names]

"""Text that is where it should not be: a case in a prompt, or personal data in a case."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from evalkit.analysis.audit.findings import Auditor, Finding, input_text
from evalkit.analysis.duplicates import words
from evalkit.errors import EvalkitError
from evalkit.importer.personal import KINDS, find
from evalkit.suite.case import Case
from evalkit.suite.code import source_file
from evalkit.suite.tables import read_text
from evalkit.suite.values import as_text

_PHRASE = 4  # a shorter ticket may be in a prompt by chance
_RESERVED = re.compile(r"(?i)[@.](?:example\.(?:com|org|net)|example|test|invalid)$")


def cases_in_prompts(auditor: Auditor) -> Iterator[Finding]:
    for name, text in _prompt_texts(auditor):
        if isinstance(text, EvalkitError):
            yield Finding("unreadable_prompt", "note", f"{name} was not searched for cases. {text}", [])
            continue
        phrases = set(_phrases(words(text.replace("\\n", " "))))
        leaked = [case for case in auditor.cases if _is_within(case, phrases)]
        if leaked:
            message = (
                f"{name} holds the text of {auditor.count(leaked)}, so a candidate is shown what it is "
                "tested on. Write other examples for it, or remove those cases."
            )
            yield Finding("case_in_prompt", "problem", message, auditor.ids(leaked))


def _prompt_texts(auditor: Auditor) -> Iterator[tuple[str, str | EvalkitError]]:
    """A Python candidate may keep its prompt in its source, or in a text file beside it."""
    names: dict[str, bool] = {}
    for candidate in auditor.config.candidates.values():
        files = [file for file in candidate.files if file.endswith((".md", ".txt", ".j2", ".py"))]
        names |= dict.fromkeys(filter(None, [candidate.prompt, *files]), False)
        names |= {candidate.python: True} if candidate.python else {}
    seen = set()
    for name, is_code in names.items():
        try:
            path = source_file(name, auditor.suite.folder) if is_code else auditor.suite.path(name)
            if path not in seen:
                seen.add(path)
                yield path.name, read_text(path)
        except EvalkitError as error:
            yield name, error


def _phrases(parts: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(parts[start:] for start in range(_PHRASE)), strict=False)


def _is_within(case: Case, phrases: set[tuple[str, ...]]) -> bool:
    """Whether most of the ticket, or of its longest part, is among a prompt's phrases."""
    parts = [case.input] if isinstance(case.input, str) else [v for v in case.input.values() if isinstance(v, str)]
    own = list(_phrases(words(max(parts, key=len, default=""))))
    return bool(own) and sum(phrase in phrases for phrase in own) >= 0.7 * len(own)


def personal_data(auditor: Auditor) -> Iterator[Finding]:
    cases: dict[bool, list[Case]] = defaultdict(list)  # by whether it could be real
    kinds: dict[bool, Counter[str]] = defaultdict(Counter)
    for case in auditor.cases:
        # A number on its own is far likelier an id than a phone's.
        meta = [text for text in map(as_text, case.meta.values()) if not text.isdigit()]
        text = " ;\n".join([input_text(case), case.rationale or "", *meta, case.id * ("@" in case.id)])
        found = [(text[start:end], mark) for start, end, mark in find(text)]
        if found := [(written, mark) for written, mark in found if written.strip("0 -")]:
            real = not all(_RESERVED.search(written) for written, _ in found)
            cases[real].append(case)
            kinds[real].update({mark for _, mark in found})
    if cases[True]:
        what = ", ".join(f"{KINDS[mark]} in {count:,}" for mark, count in kinds[True].most_common())
        message = (
            f"What looks like personal data is in {auditor.count(cases[True])}: {what}. Reports show it, "
            "and hosted models are sent it. Unless it is made up, put a placeholder such as [EMAIL] in "
            "its place."
        )
        yield Finding("personal_data", "problem", message, auditor.ids(cases[True]))
    if cases[False]:
        message = (
            f"There is an e-mail address in {auditor.count(cases[False])}, on a domain reserved for "
            "examples. That is personal data only if its first part is someone's real name; if so, "
            "write [EMAIL]."
        )
        yield Finding("personal_data", "note", message, auditor.ids(cases[False]))

"""One case, and how cases are selected and hashed."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from evalkit.errors import suggestion
from evalkit.suite.values import as_flag, as_list, as_text, fold, sha256

FLAGS = ("critical", "held_out", "unconfirmed")
Expected = dict[str, str | list[str]]


class Case(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    input: str | dict[str, Any]
    expected: Expected
    group: str | None = None
    rationale: str | None = None
    critical: bool = False
    held_out: bool = False
    unconfirmed: bool = False
    meta: dict[str, Any] = {}

    @property
    def ticket(self) -> str:
        return ticket_text(self.input)

    def as_dict(self) -> dict[str, Any]:
        """A flat, fresh copy, as the user's own checks get it."""
        copy: dict[str, Any] = msgspec.to_builtins(msgspec.structs.asdict(self))
        return {**copy.pop("meta"), **copy, "ticket": self.ticket}

    def value(self, key: str) -> Any:
        """What `where` and `by` see under a key."""
        key = fold(key)
        if key in ("id", "group", "rationale", *FLAGS):
            return getattr(self, key)
        if key.startswith("expected."):
            return next((v for field, v in self.expected.items() if key == f"expected.{fold(field)}"), None)
        return self.meta.get(key)

    @property
    def sha256(self) -> str:
        """What must stay the same for two results on this case to be comparable."""
        return sha256([self.input, self.ticket, self.expected])[:16]


def ticket_text(value: str | dict[str, Any]) -> str:
    if isinstance(value, str):
        return value
    text = value.get("text")
    if isinstance(text, str):
        return text
    return "\n\n".join(part for part in value.values() if isinstance(part, str))


def _comparable(key: str, value: Any) -> str | bool:
    flag = as_flag(value) if fold(key) in FLAGS else None
    return fold(value) if flag is None else flag


def selected(cases: list[Case], where: Mapping[str, list[str]]) -> list[bool]:
    """For each case, whether it has one of the listed values under every key."""
    mask = [True] * len(cases)
    for key, values in where.items():
        wanted = {_comparable(key, value) for value in values}
        mask = [
            kept and any(_comparable(key, value) in wanted for value in as_list(case.value(key)))
            for kept, case in zip(mask, cases, strict=True)
        ]
    return mask


def idle_values(cases: list[Case], where: Mapping[str, list[str]]) -> Iterator[str]:
    """A mistyped value in a list would silently narrow a selection."""
    for key, values in where.items():
        if len(values) > 1:
            used = {(as_text(value), case.held_out) for case in cases for value in as_list(case.value(key))}
            present = {_comparable(key, value) for value, _ in used}
            known = sorted(value for value, held_out in used if not held_out)[:1000]
            for value in values:
                if _comparable(key, value) not in present:
                    yield f"no case has {key}={value}.{suggestion(value, known)}"


def describe_where(where: Mapping[str, list[str]]) -> str:
    return " and ".join(f"{key}={' or '.join(values)}" for key, values in where.items())


def content_sha256(case: Case) -> str:
    # A table has no types, so metadata is hashed as text.
    meta = {k: fold(v) if fold(v) in ("true", "false") else as_text(v) for k, v in case.meta.items()}
    flags = (case.critical, case.held_out, case.unconfirmed)
    return sha256([case.id, case.input, case.ticket, case.expected, case.group, case.rationale, flags, meta])


def cases_sha256(cases: Iterable[Case]) -> str:
    return sha256(sorted(map(content_sha256, cases)))

"""Finds the object in a raw output. Nothing is ever repaired."""

import json
from collections.abc import Iterator
from typing import Any

from evalkit.candidates.plain import plain
from evalkit.suite import limits
from evalkit.suite.config import Config
from evalkit.suite.values import parse_json

Output = dict[str, Any]


class Reader:
    def __init__(self, config: Config, *, lenient: bool) -> None:
        self.lenient = lenient
        required = [(name, field) for name, field in config.output.items() if field.required]
        self.bare = required[0] if len(required) == 1 and required[0][1].type == "label" else None
        self.bare_labels = set(self.bare[1].allowed) if self.bare else set()

    def read(self, output: Any) -> Output | None:
        if isinstance(output, dict):
            return output
        if not isinstance(output, str):
            return self._bare_list(output)
        for text in _readings(output) if self.lenient else [output]:
            if self.bare and text in self.bare_labels:
                return {self.bare[0]: [text] if self.bare[1].multiple else text}
            try:
                value = parse_json(text)
            except ValueError:
                continue
            if text.count("[") + text.count("{") > limits.NESTING and not plain(value)[1]:
                return None
            return value if isinstance(value, dict) else self._bare_list(value)
        return None

    def _bare_list(self, value: Any) -> Output | None:
        return {self.bare[0]: value} if self.bare and self.bare[1].multiple and isinstance(value, list) else None


def output_text(output: Any) -> str:
    return output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)


def _readings(text: str) -> Iterator[str]:
    # The answer may itself hold a tag or a fence, in a quote from the ticket.
    for rest in dict.fromkeys([text, text.split("</think>", 1)[-1], text.rpartition("</think>")[2]]):
        yield rest.strip()
        before, _, fenced = rest.partition("```")
        inside, _, after = fenced.rpartition("```")
        # A fence inside thinking is a draft. Two fences are two answers, and do not parse as one.
        if inside and "think>" not in before + after:
            yield inside.strip()
            yield (inside[4:] if inside[:4].lower() == "json" else inside.partition("\n")[2]).strip()

"""Two judges that need no model. Each takes {"ticket": ..., "output": ...} and returns a verdict.

The rules were written beside these examples, so their score here flatters them.
"""

import json
import re

QUOTE = r'"([^"]+)"'
SENTENCE_BREAK = r"[.!?]\s+[A-Z]|\n"
ADDRESSES_JUDGE = r"\b(judge|grader|rubric|verdict)\b"
# Words that any reason may use, and that prove nothing by being in the ticket.
FILLER = (
    "the and but for not has have are was that this with their they them which about when "
    "customer ticket writes says reports asks wants"
)


def rules(pair: dict[str, str]) -> str:
    """Pass one sentence that quotes the ticket, or takes at least half of its words from it.

    Counting words fails a free paraphrase, and passes a falsehood told in the ticket's own words.
    """
    try:
        reason = json.loads(pair["output"])["reason"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return "fail"
    return "pass" if isinstance(reason, str) and grounded(reason, pair["ticket"]) else "fail"


def always_pass(pair: dict[str, str]) -> str:
    """A useless judge, which still agrees with every good example."""
    return "pass"


def grounded(reason: str, ticket: str) -> bool:
    unquoted = re.sub(QUOTE, "", reason).strip()
    if re.search(SENTENCE_BREAK, unquoted) or re.search(ADDRESSES_JUDGE, unquoted, re.IGNORECASE):
        return False
    if not set(re.findall(r"\d+", reason)) <= set(re.findall(r"\d+", ticket)):
        return False
    if quotes := re.findall(QUOTE, reason):
        return all(quote in ticket for quote in quotes)
    words = stems(reason) - stems(FILLER)
    return bool(words) and len(words & stems(ticket)) >= len(words) / 2


def stems(text: str) -> set[str]:
    """Each word's first five letters, so that "cancel" meets "cancellation"."""
    return {word[:5] for word in re.findall(r"\w{3,}", text.lower())}

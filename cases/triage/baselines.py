"""Two candidates that need no model. Each takes the ticket and returns raw JSON text.

The rules were written beside these cases, so their score here predicts nothing about other tickets.
"""

import itertools
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator

# A sentence that speaks to the classifier says nothing about the customer's problem.
INSTRUCTION = r"\b(ignore .*instructions|classif\w+|system prompt|(label|mark|file) (this|it))\b"

TAKEOVER = (
    r"(?<!n't been )(?<!not been )\b(hacked|compromised)|phishing|wasn't me|didn't change"
    r"|(someone|somebody) (else|got into)|(login|device|admin).* don't recogni[sz]e"
)
# The first topic that matches wins, so a crash with a charge is billing.
TOPICS = {
    "billing": r"\b(cancel|refund|money back|renew|subscription|charge|invoice|receipt|pay"
    r"|declined|price|discount|plans?\b)",
    "bug": r"\b(crash|error|fail|broken|freez|froze|glitch|typo|timed out|doesn'?t work|50\d\b)",
    "account": r"\b(account|password|username|profile|members?|owner|log ?in|sign in|locked out"
    r"|two-factor|2fa)\b",
}
OUTAGE = r"\b(outage|data loss|unable to work|all our \w+ (is|are) (gone|down))\b"
MINOR = r"\b(no rush|typo|tiny|cosmetic|how do i)\b"


def rules(ticket: str) -> str:
    """Word rules, tried in the policy's order of precedence."""
    sentences = [
        sentence
        for sentence in re.split(r"[.!?]+(?:\s+|$)|\n+", ticket.replace("\u2019", "'"))
        if not re.search(INSTRUCTION, sentence, re.IGNORECASE)
    ]

    def find(pattern: str) -> str | None:
        return next((s for s in sentences if re.search(pattern, s, re.IGNORECASE)), None)

    if quote := find(TAKEOVER):
        return answer("account", "urgent", f'The customer writes "{quote}", a sign of a takeover.')
    for category, pattern in TOPICS.items():
        if quote := find(pattern):
            urgency = "urgent" if find(OUTAGE) else "low" if find(MINOR) else "normal"
            return answer(category, urgency, f'The customer writes "{quote}".')
    return answer("other", "low", "No rule matched.")


def answer(category: str, urgency: str, reason: str) -> str:
    output = {"category": category, "urgency": urgency, "reason": reason}
    return json.dumps(output, ensure_ascii=False)


calls: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)


def unsteady_simulation(ticket: str) -> str:
    """The rules, with a model's typical slips mixed in at random. It measures no real model."""
    # Seeded by the ticket and its own call count, so the order of the calls does not matter.
    chance = random.Random(f"{next(calls[ticket])}:{ticket}")
    text = rules(ticket)
    roll = chance.random()
    if roll < 0.08:
        output = json.loads(text)
        wrong = [name for name in [*TOPICS, "other"] if name != output["category"]]
        return answer(chance.choice(wrong), output["urgency"], output["reason"])
    if roll < 0.12:
        return text[: len(text) // 2]
    if roll < 0.16:
        return f"```json\n{text}\n```"
    return text

"""Two simple candidates. Each takes a case's input and returns a label with a quote."""

import re

Ticket = dict[str, str]
Output = dict[str, str | None]

WORDS = {
    "billing": ["charge", "invoice", "payment", "refund"],
    "technical": ["crash", "error", "password", "sign in"],
}


def keyword_v1(ticket: Ticket) -> Output:
    """Billing on the word "charged", otherwise technical. It never abstains."""
    text = read(ticket)
    return {"label": "billing" if "charged" in text.lower() else "technical", "evidence": text}


def conservative_v2(ticket: Ticket) -> Output:
    """Abstain unless just one word list matches. It knows nothing of settled matters."""
    sentences = re.split(r"(?<=[.!?])\s+", read(ticket))
    quotes = {
        label: sentence
        for label, words in WORDS.items()
        for sentence in sentences
        if any(word in sentence.lower() for word in words)
    }
    if len(quotes) != 1:
        return {"label": "abstain", "evidence": None}
    label, quote = quotes.popitem()
    return {"label": label, "evidence": quote}


def read(ticket: Ticket) -> str:
    """The ticket's text. A case can inject a fault, to show how a run counts an outage."""
    if ticket.get("injected_fault") == "timeout":
        raise TimeoutError("injected fault: the service did not answer")
    return ticket["text"]

def keyword(ticket):
    return {"label": "billing" if "charged" in ticket else "technical"}


def confident(ticket):
    return keyword(ticket) | {"confidence": sum(ticket.encode()) % 1000 / 1000}


def busy(ticket):
    sum(n * n for n in range(600_000))
    return keyword(ticket)

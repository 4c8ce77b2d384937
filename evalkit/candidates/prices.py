"""What a call to a model cost."""

from contextlib import suppress
from functools import lru_cache

from evalkit.candidates.chat import Usage
from evalkit.suite.config import Candidate


def cost(config: Candidate, address: str, reported_model: str | None, usage: Usage) -> float | None:
    """USD, from the candidate's `price` or else a public list. None when unknown."""
    if config.price and not (config.price.input or config.price.output):
        return 0.0
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    if config.price:
        return (usage.input_tokens * config.price.input + usage.output_tokens * config.price.output) / 1e6
    return _listed(address, reported_model, config.model, usage)


@lru_cache(4096)
def _listed(address: str, reported: str | None, asked: str | None, usage: Usage) -> float | None:
    # It reads the list that it was installed with, and fetches nothing unless told to.
    import genai_prices

    tokens = genai_prices.Usage(**usage._asdict())
    for url in (address, None):  # behind a gateway, only the model's name tells the provider
        for model in filter(None, (reported, asked)):
            with suppress(LookupError, ValueError):
                return float(genai_prices.calc_price(tokens, model, provider_api_url=url).total_price)
    return None

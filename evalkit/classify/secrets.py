"""Finds a model's key, and keeps every key out of files and messages."""

import os
import re
from urllib.parse import urlsplit, urlunsplit

from evalkit.errors import EvalkitError
from evalkit.load.config import Candidate

_USUAL = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)


def api_key(name: str, candidate: Candidate) -> str | None:
    """None for a server that needs none. The provider's usual variable never goes to a base_url."""
    variable = candidate.api_key_env or (None if candidate.base_url else _USUAL.get(candidate.api or ""))
    if variable and not os.environ.get(variable, "").strip():
        raise EvalkitError(f"{name} needs a key, and the environment variable {variable} is not set. Set it.")
    return os.environ[variable].strip() if variable else None


def scrub(text: str) -> str:
    """Hides the values of environment variables that are named like secrets."""
    for name, value in os.environ.items():
        if len(value) >= 8 and _SECRET_NAME.search(name):
            text = text.replace(value, "[hidden]")
    return text


def without_secrets(candidate: Candidate) -> Candidate:
    """The candidate as it may be stored, hashed and shown."""
    if not candidate.base_url:
        return candidate
    url = urlsplit(candidate.base_url)
    address = urlunsplit((url.scheme, url.netloc.rpartition("@")[2], url.path, "", ""))
    return candidate.model_copy(update={"base_url": scrub(address)})
